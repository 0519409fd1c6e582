import {
  hasSqlDetails,
  loadModule,
  parseSync,
  scanSync,
  type Node,
  type RawStmt,
  type ScanToken,
} from 'libpg-query';
import { MAX_NESTING } from '../../../data/src/index.js';
import { Refusal, tooDeep } from '../refusal.js';
import type { Syntax } from '../syntax.js';
import { isComment, lexemesOf } from './lexemes.js';
import { BEFORE_CONDITION, SourceText } from './source-text.js';
import { SyntaxReader } from './syntax-reader.js';

const MAX_TEXT_BYTES = 2 ** 20;
const BARE_SELECT = ['whereClause', 'limitOption', 'op'];
const CLAUSE = /^(;|group|having|window|order|limit|offset|fetch|for|union|intersect|except)$/i;

/** Await this once. After it, parsing is synchronous. */
export function loadParser(): Promise<void> {
  return loadModule();
}

/** Checks all of a user's text, before the parser sees any of it. `hint` says how to make it shorter. */
export function admit(text: string, prefix: string, hint: string): SourceText {
  const source = text.length <= MAX_TEXT_BYTES && new SourceText(text, prefix);
  if (!source || source.bytes > MAX_TEXT_BYTES) {
    throw new Refusal(`SQL text may be at most 1 MiB. ${hint}`, 0, 'LIMIT_EXCEEDED');
  }
  // The parser would take a NUL for the end of the text, and drop the conditions after it.
  const unreadable = text.search(/[\0\p{Cs}]/u);
  if (unreadable >= 0) throw new Refusal('SQL text cannot hold a NUL or a lone surrogate.', unreadable);
  const run = findLongRun(text) === undefined ? undefined : findLongRun(withoutQuoted(text));
  if (run === undefined) return source;
  const reason = `SQL may have at most ${MAX_NESTING} operator characters in a row, also in /* comments */.`;
  throw new Refusal(reason, run, 'LIMIT_EXCEEDED');
}

/** The scanner reads such a run anew for each sign or comment in it, so 1 MiB of them would take most of an hour. */
function findLongRun(text: string): number | undefined {
  for (const run of text.matchAll(/[-+*/<>=~!@#%^&|`?]+/g)) if (run[0].length > MAX_NESTING) return run.index;
  return undefined;
}

/** Has blanks in place of strings, quoted names and line comments. */
function withoutQuoted(whole: string): string {
  let rest = '';
  for (const { text, at } of lexemesOf(whole))
    if (!/^(--|e?'|"|\$)/i.test(text)) rest = rest.padEnd(at) + text;
  return rest;
}

export function parseCondition(text: string): Syntax {
  const source = admit(text, BEFORE_CONDITION, 'Pass long lists as parameters.');
  const condition = conditionIn(source);
  if (!condition) throw trailingClause(source);
  if (text.split(/[([]/, MAX_NESTING + 2).length > MAX_NESTING + 1) checkBrackets(source);
  return new SyntaxReader(source).read(condition, 0);
}

/** Parses a text behind `BEFORE_CONDITION`. It gives `undefined` if anything follows the one expression. */
export function conditionIn(source: SourceText): Node | undefined {
  const [{ stmt, stmt_len: lengthBeforeSemicolon }] = parseStatements(source);
  const select = stmt && 'SelectStmt' in stmt ? stmt.SelectStmt : {};
  const bare = Object.keys(select).every((clause) => BARE_SELECT.includes(clause));
  return bare && !lengthBeforeSemicolon && !isForReadOnly(source) ? select.whereClause : undefined;
}

export function parseStatements(source: SourceText): RawStmt[] {
  return refusingSyntax(source, () => parseSync(source.statement).stmts ?? []);
}

export function scanTokens(source: SourceText): ScanToken[] {
  return source.statement === '' ? [] : refusingSyntax(source, () => scanSync(source.statement).tokens);
}

function refusingSyntax<T>(source: SourceText, read: () => T): T {
  try {
    return read();
  } catch (error) {
    if (!hasSqlDetails(error)) throw error;
    const at = source.fromCharacter(error.sqlDetails?.cursorPosition ?? 0);
    if (/^(stack depth limit|memory exhausted)/.test(error.message)) throw tooDeep(at);
    // The parser quotes the token, and an unterminated string is the whole rest of the text.
    throw new Refusal(
      error.message.length > 120 ? `${error.message.slice(0, 120)}…` : `${error.message}.`,
      at,
    );
  }
}

function* tokensOf(source: SourceText): Generator<{ text: string; at: number; depth: number }> {
  let depth = 0;
  for (const { text, start } of scanTokens(source)) {
    if (text === '(' || text === '[') depth++;
    if (text === ')' || text === ']') depth--;
    yield { text, at: source.fromByte(start), depth };
  }
}

/** Parentheses leave no trace in the tree, so the reader cannot count them. */
function checkBrackets(source: SourceText): void {
  for (const { at, depth } of tokensOf(source)) if (depth > MAX_NESTING) throw tooDeep(at);
}

/** The one clause that leaves no trace in the tree. */
function isForReadOnly(source: SourceText): boolean {
  if (!/\bonly\b/i.test(source.text)) return false;
  const words = Array.from(tokensOf(source), ({ text }) => text).filter((text) => !isComment(text));
  return words.slice(-3).join(' ').toLowerCase() === 'for read only';
}

function trailingClause(source: SourceText): Refusal {
  const rule = 'a filter is exactly one condition';
  for (const { text, at, depth } of tokensOf(source)) {
    if (depth > 0 || !CLAUSE.test(text)) continue;
    const name =
      text === ';' ? '";" or a second statement' : text.toUpperCase().replace(/GROUP|ORDER/, '$& BY');
    return new Refusal(`${rule}, so ${name} cannot follow it.`, at);
  }
  return new Refusal(`${rule}.`, 0);
}
