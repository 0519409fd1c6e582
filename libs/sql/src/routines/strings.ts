import { createHash } from 'node:crypto';
import { utf8 } from '../values/bytes.js';
import { fail } from '../values/failure.js';
import { checkLength, lengthOf, lower, sliceOf, upper } from '../values/text.js';
import { define, type Routine } from './routine.js';

function join(separator: string, parts: readonly (string | null)[]): string {
  const present = parts.filter((part) => part !== null);
  checkLength(present.reduce((length, part) => length + part.length + separator.length, -separator.length));
  return present.join(separator);
}

function substring(text: string, from: number, count = Infinity): string {
  if (count < 0) fail('a substring cannot have a negative length');
  return sliceOf(text, Math.max(0, from - 1), Math.max(0, from - 1 + count));
}

function position(text: string, sought: string): number {
  const index = text.indexOf(sought);
  return index < 0 ? 0 : lengthOf(text.slice(0, index)) + 1;
}

function trim(side: 'left' | 'right' | 'both'): (text: string, characters?: string) => string {
  return (text, characters = ' ') => {
    const [all, unwanted] = [Array.from(text), new Set(characters)];
    let [start, end] = [0, all.length];
    while (side !== 'right' && start < end && unwanted.has(all[start])) start++;
    while (side !== 'left' && start < end && unwanted.has(all[end - 1])) end--;
    return all.slice(start, end).join('');
  };
}

function repeat(text: string, times: number): string {
  checkLength(text.length * times);
  return text.repeat(Math.max(0, times));
}

function pad(side: 'left' | 'right'): (text: string, length: number, fill?: string) => string {
  return (text, length, fill = ' ') => {
    const missing = length - lengthOf(text);
    if (missing <= 0 || fill === '') return sliceOf(text, 0, Math.max(0, length));
    const padding = sliceOf(repeat(fill, Math.ceil(missing / lengthOf(fill))), 0, missing);
    return side === 'left' ? padding + text : text + padding;
  };
}

function split(text: string, separator: string): string[] {
  return separator === '' ? [text] : text.split(separator);
}

function splitPart(text: string, separator: string, field: number): string {
  if (field === 0) fail('split_part counts fields from 1');
  return split(text, separator).at(field > 0 ? field - 1 : field) ?? '';
}

function concatenateBytes(a: Uint8Array, b: Uint8Array): Uint8Array {
  checkLength(a.length + b.length);
  const joined = new Uint8Array(a.length + b.length);
  joined.set(a);
  joined.set(b, a.length);
  return joined;
}

function initcap(text: string): string {
  return text.replace(
    /([\p{Alphabetic}\d])([\p{Alphabetic}\d]*)/gu,
    (_, first: string, rest: string) => upper(first) + lower(rest),
  );
}

function translate(text: string, from: string, to: string): string {
  const [replacements, targets] = [new Map<string, string>(), Array.from(to)];
  for (const [n, character] of Array.from(from).entries()) {
    if (!replacements.has(character)) replacements.set(character, targets[n] ?? '');
  }
  return join(
    '',
    Array.from(text, (character) => replacements.get(character) ?? character),
  );
}

function chr(code: number): string {
  const valid = code > 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
  return valid ? String.fromCodePoint(code) : fail(`there is no character ${code}`);
}

function md5(value: string | Uint8Array): string {
  return createHash('md5').update(value).digest('hex');
}

export const STRINGS: readonly Routine[] = [
  define('||', ['text', 'text'], 'text', (a, b) => join('', [a, b])),
  define('||', ['bytes', 'bytes'], 'bytes', concatenateBytes),
  define(':join', ['text', 'text[]'], 'text', join),
  define(':letter', ['boolean'], 'text', (value) => (value ? 't' : 'f')),
  define('lower', ['text'], 'text', lower),
  define('upper', ['text'], 'text', upper),
  define('initcap', ['text'], 'text', initcap),
  define('translate', ['text', 'text', 'text'], 'text', translate),
  define('ascii', ['text'], 'int', (text) => text.codePointAt(0) ?? 0),
  define('chr', ['int'], 'text', chr),
  define('md5', ['text'], 'text', md5),
  define('md5', ['bytes'], 'text', md5),
  define('length char_length character_length', ['text'], 'int', lengthOf),
  define('octet_length', ['text'], 'int', (text) => utf8(text).length),
  define('length octet_length', ['bytes'], 'int', (bytes) => bytes.length),
  define('substring substr', ['text', 'int'], 'text', substring),
  define('substring substr', ['text', 'int', 'int'], 'text', substring),
  define('left', ['text', 'int'], 'text', (text, count) => sliceOf(text, 0, count)),
  define('right', ['text', 'int'], 'text', (text, count) => (count === 0 ? '' : sliceOf(text, -count))),
  define('position strpos', ['text', 'text'], 'int', position),
  define('starts_with', ['text', 'text'], 'boolean', (text, start) => text.startsWith(start)),
  define('replace', ['text', 'text', 'text'], 'text', (text, from, to) => join(to, split(text, from))),
  define('split_part', ['text', 'text', 'int'], 'text', splitPart),
  define('repeat', ['text', 'int'], 'text', repeat),
  define('reverse', ['text'], 'text', (text) => Array.from(text).reverse().join('')),
  ...(['left', 'right', 'both'] as const).flatMap((side) => [
    define(`${side[0]}trim`, ['text'], 'text', trim(side)),
    define(`${side[0]}trim`, ['text', 'text'], 'text', trim(side)),
  ]),
  ...(['left', 'right'] as const).flatMap((side) => [
    define(`${side[0]}pad`, ['text', 'int'], 'text', pad(side)),
    define(`${side[0]}pad`, ['text', 'int', 'text'], 'text', pad(side)),
  ]),
].flat();
