import { toDecimal } from '../../../data/src/decimal.js';
import { MAX_NESTING } from '../../../data/src/index.js';
import { compareBytes, utf8 } from './bytes.js';
import { invalidInput } from './failure.js';
import { compareTexts } from './text.js';

type JsonObject = { readonly [key: string]: JsonValue };
export type JsonValue = null | string | number | boolean | JsonValue[] | JsonObject;

/** The box keeps JSON's null apart from SQL's. */
export interface Json {
  readonly value: JsonValue;
}

/** In the order that jsonb sorts them. */
const KINDS = ['null', 'string', 'number', 'boolean', 'array', 'object'];

export function kindOf(value: JsonValue): string {
  return value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value;
}

export function isObject(value: JsonValue): value is JsonObject {
  return kindOf(value) === 'object';
}

/** For text that a write has already checked. */
export function readJson(stored: string): Json {
  return { value: JSON.parse(stored) as JsonValue };
}

function isSound(value: JsonValue, depth: number): boolean {
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object' || value === null) return true;
  return depth < MAX_NESTING && Object.values(value).every((inner) => isSound(inner, depth + 1));
}

export function parseJson(text: string): Json {
  let json: Json;
  try {
    json = readJson(text);
  } catch {
    return invalidInput('json', text);
  }
  return isSound(json.value, 0) ? json : invalidInput('json', text);
}

/** jsonb keeps shorter keys first, counting bytes. */
function sortedKeys(object: JsonObject): string[] {
  return Object.keys(object)
    .map((key) => ({ key, bytes: utf8(key) }))
    .sort((a, b) => a.bytes.length - b.bytes.length || compareBytes(a.bytes, b.bytes))
    .map(({ key }) => key);
}

/** Equal values give the same text. */
export function formatJson(value: JsonValue): string {
  if (Array.isArray(value)) return `[${value.map(formatJson).join(', ')}]`;
  if (isObject(value)) {
    const pairs = sortedKeys(value).map((key) => `${JSON.stringify(key)}: ${formatJson(value[key])}`);
    return `{${pairs.join(', ')}}`;
  }
  return (typeof value === 'number' && toDecimal(String(value))) || JSON.stringify(value);
}

function membersOf(value: JsonValue[] | JsonObject): JsonValue[] {
  return Array.isArray(value) ? value : sortedKeys(value).flatMap((key) => [key, value[key]]);
}

function compareValues(a: JsonValue, b: JsonValue): number {
  if (kindOf(a) !== kindOf(b)) return KINDS.indexOf(kindOf(a)) - KINDS.indexOf(kindOf(b));
  if (typeof a === 'string') return compareTexts(a, b as string);
  if (a === null || typeof a !== 'object') return Number(a) - Number(b);
  const [left, right] = [membersOf(a), membersOf(b as typeof a)];
  let order = left.length - right.length;
  for (let n = 0; order === 0 && n < left.length; n++) order = compareValues(left[n], right[n]);
  return order;
}

export function compareJson({ value: a }: Json, { value: b }: Json): number {
  // At the top level only, Postgres puts an empty array below every scalar.
  const rank = (value: JsonValue): number => (Array.isArray(value) && value.length === 0 ? 0 : 1);
  return rank(a) - rank(b) || compareValues(a, b);
}
