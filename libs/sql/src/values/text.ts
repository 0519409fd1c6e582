import { MAX_ROW_BYTES } from '../../../data/src/index.js';
import { fail } from './failure.js';

const NOT_ASCII = /[\u0080-\uffff]/;
const SURROGATE = /[\ud800-\udfff]/;

/** Lifts surrogates above the rest of the basic plane, which makes UTF-16 order code point order. */
function rank(unit: number): number {
  return (unit & 0xf800) === 0xd800 ? unit + 0x10000 : unit;
}

export function compareTexts(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  for (let n = 0; n < shared; n++) {
    if (a.charCodeAt(n) !== b.charCodeAt(n)) return rank(a.charCodeAt(n)) - rank(b.charCodeAt(n));
  }
  return a.length - b.length;
}

export function lengthOf(text: string): number {
  return SURROGATE.test(text) ? Array.from(text).length : text.length;
}

/** `slice`, counting code points. */
export function sliceOf(text: string, start: number, end?: number): string {
  return SURROGATE.test(text) ? Array.from(text).slice(start, end).join('') : text.slice(start, end);
}

/** Call this before building a text whose length the data decides. */
export function checkLength(length: number): void {
  if (length > MAX_ROW_BYTES) fail('a text may be at most 16 MiB');
}

/** Postgres maps each character alone and to one character. JavaScript looks at the context of Σ, and expands İ. */
export function lower(text: string): string {
  return (NOT_ASCII.test(text) ? text.replaceAll('Σ', 'σ').replaceAll('İ', 'i') : text).toLowerCase();
}

export function upper(text: string): string {
  const whole = text.toUpperCase();
  if (whole.length === text.length) return whole;
  return text.replace(/\p{Changes_When_Uppercased}/gu, (character) => {
    const mapped = character.toUpperCase();
    return mapped.length === character.length ? mapped : character;
  });
}
