import type { Scalar, ValueOf } from '../types.js';
import { formatBytes, parseBytes } from './bytes.js';
import { invalidInput } from './failure.js';
import { formatFloat, parseFloating } from './float.js';
import { checkBigint, checkInt, checkInt53, checkSmallint, parseInteger } from './integer.js';
import { formatInterval, parseInterval } from './interval.js';
import { formatJson, parseJson } from './json.js';
import { parseNumeric } from './numeric.js';
import { formatTime, parseTime } from './timestamp.js';

type TextForm<Value> = readonly [parse: (text: string) => Value, format: (value: Value) => string];

function parseBoolean(text: string): boolean {
  const word = text.trim();
  if (/^(t|tr|true?|y|yes?|on|1)$/i.test(word)) return true;
  return /^(f|fa|fal|false?|no?|off?|0)$/i.test(word) ? false : invalidInput('boolean', text);
}

function parseUuid(text: string): string {
  const bare = text.replace(/^\{(.*)\}$/, '$1').toLowerCase();
  if (!/^[\da-f]{4}(-?[\da-f]{4}){7}$/.test(bare)) invalidInput('uuid', text);
  return bare.replaceAll('-', '').replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
}

const TEXT_FORMS: { readonly [T in Scalar]: TextForm<ValueOf<T>> } = {
  boolean: [parseBoolean, String],
  smallint: [(text) => checkSmallint(Number(parseInteger(text, 'smallint'))), String],
  int: [(text) => checkInt(Number(parseInteger(text, 'int'))), String],
  int53: [(text) => checkInt53(Number(parseInteger(text, 'bigint'))), String],
  bigint: [(text) => checkBigint(parseInteger(text, 'bigint')), String],
  real: [(text) => parseFloating('real', text), (value) => formatFloat('real', value)],
  double: [(text) => parseFloating('double', text), (value) => formatFloat('double', value)],
  numeric: [parseNumeric, String],
  text: [String, String],
  uuid: [parseUuid, String],
  bytes: [parseBytes, formatBytes],
  json: [parseJson, ({ value }) => formatJson(value)],
  timestamp: [(text) => parseTime('timestamp', text), (time) => formatTime('timestamp', time)],
  date: [(text) => parseTime('date', text), (time) => formatTime('date', time)],
  interval: [parseInterval, formatInterval],
};

/** How a type is read from a literal or a text, and cast to one. */
export function textFormOf(type: Scalar): TextForm<unknown> {
  return TEXT_FORMS[type] as TextForm<unknown>;
}

const ELEMENT = /\s*(?:"([^"]*)"\s*|([^\s"\\,{}][^"\\,{}]*)),/gy;

/** Reads `{a,"b c",NULL}`, of one dimension. */
export function parseArray(type: Scalar, text: string): unknown[] {
  const [, inner] = /^\{([^]*)\}$/.exec(text.trim()) ?? invalidInput(`${type}[]`, text);
  if (inner.trim() === '') return [];
  // With the escapes masked, the pattern needs no group that repeats, which would overflow V8's stack on a long text.
  const elements = Array.from(`${inner.replace(/\\[^]/g, '\\\\')},`.matchAll(ELEMENT));
  if (elements.reduce((read, [all]) => read + all.length, 0) <= inner.length) invalidInput(`${type}[]`, text);
  const [parse] = TEXT_FORMS[type];
  return elements.map(({ 1: quoted, 2: bare, index }) => {
    if (bare !== undefined) return /^null$/i.test(bare.trimEnd()) ? null : parse(bare.trimEnd());
    const start = inner.indexOf('"', index) + 1;
    return parse(inner.slice(start, start + quoted.length).replace(/\\([^])/g, '$1'));
  });
}
