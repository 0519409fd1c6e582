import { fail } from './failure.js';
import { lengthOf } from './text.js';

const ONE = 1;
const MANY = 2;
/** Steps allowed for each character of the text and part of the pattern, beyond a few milliseconds' worth. */
const STEPS_EACH = 16;
const FREE_STEPS = 1_000_000;

/** A LIKE pattern: runs of literal text, `_` and `%`. */
export type Pattern = readonly (string | typeof ONE | typeof MANY)[];

export function parsePattern(text: string): Pattern {
  const parts: Pattern[number][] = [];
  for (let n = 0; n < text.length; n++) {
    const last = parts.at(-1);
    if (text[n] === '_') parts.push(ONE);
    else if (text[n] === '%') {
      if (last !== MANY) parts.push(MANY);
    } else {
      if (text[n] === '\\' && ++n === text.length)
        fail('a LIKE pattern must not end with its escape character');
      if (typeof last === 'string') parts[parts.length - 1] = last + text[n];
      else parts.push(text[n]);
    }
  }
  return parts;
}

/** Rewrites a pattern so that its escape character is the backslash. */
export function withBackslashEscape(pattern: string, escape: string): string {
  if (lengthOf(escape) > 1) fail('ESCAPE takes one character, or none');
  let rewritten = '';
  let escaped = false;
  for (const character of pattern) {
    const escapes: boolean = !escaped && character === escape;
    rewritten += escapes ? '\\' : character === '\\' && !escaped ? '\\\\' : character;
    escaped = escapes;
  }
  return rewritten;
}

function after(text: string, at: number): number {
  return at + ((text.codePointAt(at) ?? 0) > 0xffff ? 2 : 1);
}

/**
 * Only the latest `%` is ever tried again, so the work is at most the product of the two lengths. Even that
 * can stop the thread for seconds, and then the row fails instead.
 */
export function matches(text: string, pattern: Pattern): boolean {
  let at = 0;
  let next = 0;
  let retryAt = 0;
  let retryNext = -1;
  let steps = FREE_STEPS + STEPS_EACH * (text.length + pattern.length);
  while (next < pattern.length || at < text.length) {
    if (--steps < 0) fail('a LIKE pattern takes too many steps on this text');
    const part = next < pattern.length ? pattern[next++] : undefined;
    if (part === MANY) {
      if (next === pattern.length) return true;
      retryAt = at;
      retryNext = next;
    } else if (part === ONE && at < text.length) {
      at = after(text, at);
    } else if (typeof part === 'string' && text.startsWith(part, at)) {
      at += part.length;
    } else {
      if (retryNext < 0 || retryAt >= text.length) return false;
      const first = pattern[retryNext];
      retryAt = typeof first === 'string' ? text.indexOf(first, retryAt + 1) : after(text, retryAt);
      if (retryAt < 0) return false;
      at = retryAt;
      next = retryNext;
    }
  }
  return true;
}
