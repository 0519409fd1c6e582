// Finds where strings, quoted names and comments end, for what must be known before Postgres's scanner can be asked.

export interface Lexeme {
  readonly text: string;
  readonly at: number;
}

/** A line comment, what opens a comment, a string or a quoted name, a word, or any other character. */
const START =
  /--[^\n\r]*|\/\*|[eE]?'|"|\$(?:[a-zA-Z_\u0080-\uffff][\w\u0080-\uffff]*)?\$|\d\w*|[\w\u0080-\uffff][\w$\u0080-\uffff]*|\S/g;

/** What may stand between two parts of one string: blanks and line comments, with a newline among them. */
const GAP = /[ \t\f\v]*(?:(?:--[^\n\r]*)?[\n\r][ \t\f\v]*){1,1000}/.source;

/** By what opens it: the quote that closes it, and the longer marks that do not. */
const MARKS: ReadonlyMap<string, string> = new Map([
  ['"', '""?'],
  ["'", `'(?:${GAP})?'|'`],
  ["e'", String.raw`\\[^]|'(?:${GAP})?'|'`],
]);

function endOfComment(text: string, from: number): number {
  const marks = /\/\*|\*\//g;
  marks.lastIndex = from;
  for (let depth = 1; depth > 0;) {
    const mark = marks.exec(text);
    if (!mark) return text.length;
    depth += mark[0] === '/*' ? 1 : -1;
  }
  return marks.lastIndex;
}

/** One pattern for the whole would overflow V8's stack on millions of escapes. */
function endOfQuoted(text: string, from: number, pattern: string): number {
  const marks = new RegExp(pattern, 'g');
  marks.lastIndex = from;
  for (let mark; (mark = marks.exec(text));) if (mark[0].length === 1) return marks.lastIndex;
  return text.length;
}

function endOf(text: string, start: string, from: number): number {
  if (start === '/*') return endOfComment(text, from);
  const marks = MARKS.get(start === "E'" ? "e'" : start);
  if (marks) return endOfQuoted(text, from, marks);
  if (!/^\$./s.test(start)) return from;
  const close = text.indexOf(start, from);
  return close < 0 ? text.length : close + start.length;
}

/** It never throws: what is not closed runs to the end. */
export function* lexemesOf(text: string): Generator<Lexeme> {
  const starts = new RegExp(START);
  for (let match; (match = starts.exec(text));) {
    starts.lastIndex = endOf(text, match[0], starts.lastIndex);
    yield { text: text.slice(match.index, starts.lastIndex), at: match.index };
  }
}

export function isComment(text: string): boolean {
  return text.startsWith('--') || text.startsWith('/*');
}

/** As Postgres folds a name: only A to Z. */
export function folded(text: string): string {
  return text.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());
}

export function unquoted(name: string): string {
  return name.slice(1, -1).replaceAll('""', '"');
}
