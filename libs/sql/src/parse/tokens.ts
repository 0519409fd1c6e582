import { MAX_NESTING, preview } from '../../../data/src/index.js';
import { Refusal, tooDeep } from '../refusal.js';
import type { Name } from '../statement.js';
import { folded, unquoted } from './lexemes.js';
import { admit, scanTokens } from './parse.js';

/** The parser would cut a longer name short without a word. */
const MAX_NAME_BYTES = 63;
/** As the scanner numbers the kinds of keyword. */
const RESERVED = 4;

export interface Token {
  readonly text: string;
  /** Its text with A to Z in lower case, as Postgres folds a name. Quotes stay, so a quoted name is no keyword. */
  readonly word: string;
  readonly at: number;
  readonly end: number;
  /** How many brackets are open around it. A bracket does not count itself. */
  readonly depth: number;
  readonly isName: boolean;
}

/** The tokens of a script, without its comments. */
export function tokenize(text: string): Token[] {
  const source = admit(text, '', 'Split the script.');
  const tokens: Token[] = [];
  let open = 0;
  for (const { text, start, end, tokenName, keywordKind } of scanTokens(source)) {
    if (tokenName.endsWith('COMMENT')) continue;
    const at = source.fromByte(start);
    if (text === ')' || text === ']') open--;
    const depth = text === '(' || text === '[' ? open++ : open;
    if (open > MAX_NESTING) throw tooDeep(at);
    if (tokenName === 'IDENT' && end - start - (text.startsWith('"') ? 2 : 0) > MAX_NAME_BYTES) {
      throw new Refusal(`a name in SQL may be at most ${MAX_NAME_BYTES} bytes long.`, at, 'LIMIT_EXCEEDED');
    }
    const word = folded(text);
    const isName = tokenName === 'IDENT' || (keywordKind > 0 && keywordKind !== RESERVED);
    tokens.push({ text, word, at, end: source.fromByte(end), depth, isName });
  }
  return tokens;
}

/** Reads the tokens of one statement, or of a part of one, from both ends. */
export class TokenCursor {
  private first = 0;
  private last: number;

  /** `end` is the place to blame for what is missing after the last token. */
  constructor(
    private readonly tokens: readonly Token[],
    private end: number,
  ) {
    this.last = tokens.length;
  }

  get next(): Token | undefined {
    return this.first < this.last ? this.tokens[this.first] : undefined;
  }

  get at(): number {
    return this.next?.at ?? this.end;
  }

  /** Takes a phrase of lower-case words, if it comes next. */
  take(phrase: string): boolean {
    const words = phrase.split(' ');
    const found = this.matches(words, this.first);
    if (found) this.first += words.length;
    return found;
  }

  /** Takes a phrase that ends the statement, and gives its place. */
  takeLast(phrase: string): number | undefined {
    const words = phrase.split(' ');
    return this.matches(words, this.last - words.length)
      ? this.cut(this.last - words.length)[0].at
      : undefined;
  }

  expect(phrase: string): void {
    if (!this.take(phrase)) throw this.unexpected(phrase.toUpperCase());
  }

  expectEnd(): void {
    if (this.next) throw this.unexpected('the end of the statement');
  }

  unexpected(wanted: string): Refusal {
    const place = this.next ? `at or near ${preview(this.next.text)}` : 'at end of input';
    return new Refusal(`syntax error ${place}. Expected ${wanted}.`, this.at);
  }

  identifier(): Name {
    const token = this.next;
    if (!token?.isName) throw this.unexpected('a name');
    this.first++;
    return nameOf(token);
  }

  /** A topic's name may have dots in it. */
  topic(): Name {
    let whole = this.identifier();
    while (this.take('.')) {
      const { name, quoted } = this.identifier();
      whole = { name: `${whole.name}.${name}`, quoted, at: whole.at };
    }
    return whole;
  }

  list<T>(read: () => T): T[] {
    const items = [read()];
    while (this.take(',')) items.push(read());
    return items;
  }

  /** Takes `(...)`, and gives its tokens, the brackets too. */
  bracketed(): Token[] {
    const start = this.first;
    this.expect('(');
    while (this.next && this.next.depth > this.tokens[start].depth) this.first++;
    this.expect(')');
    return this.tokens.slice(start, this.first);
  }

  /** Takes a last `word (...)`, and gives the tokens after the word. */
  takeLastBracketed(word: string): Token[] | undefined {
    if (!this.matches([')'], this.last - 1)) return undefined;
    let open = this.last - 2;
    while (open > this.first && this.tokens[open].depth > this.tokens[this.last - 1].depth) open--;
    return this.matches([word, '('], open - 1) ? this.cut(open - 1).slice(1) : undefined;
  }

  /** What has not been taken. */
  rest(): Token[] {
    return this.tokens.slice(this.first, this.last);
  }

  private cut(from: number): Token[] {
    const taken = this.tokens.slice(from, this.last);
    this.last = from;
    this.end = taken[0].at;
    return taken;
  }

  private matches(words: readonly string[], from: number): boolean {
    const fits = from >= this.first && from + words.length <= this.last;
    return fits && words.every((word, n) => this.tokens[from + n].word === word);
  }
}

export function nameOf({ text, word, at }: Token): Name {
  const quoted = text.startsWith('"');
  return { name: quoted ? unquoted(text) : word, quoted, at };
}

/** The index of the first token at or after a place. */
export function indexAt(tokens: readonly Token[], at: number): number {
  let [low, high] = [0, tokens.length];
  while (low < high) {
    const middle = (low + high) >>> 1;
    if (tokens[middle].at < at) low = middle + 1;
    else high = middle;
  }
  return low;
}
