import { SCALARS } from '../types.js';
import { fail } from '../values/failure.js';
import { formatJson, isObject, kindOf, type Json, type JsonValue } from '../values/json.js';
import { buildArray, buildObject, jsonText, toJson } from '../values/json-building.js';
import { define, type Routine } from './routine.js';

/** `undefined` is "not there". */
type Found = JsonValue | undefined;

const partial = true;

function field(value: JsonValue, key: string): Found {
  return isObject(value) && Object.hasOwn(value, key) ? value[key] : undefined;
}

/** jsonb holds a lone scalar as an array of one, and `->` shows it. */
function element(value: JsonValue, index: number): Found {
  return isObject(value) ? undefined : (Array.isArray(value) ? value : [value]).at(index);
}

function follow(value: JsonValue, path: readonly (string | null)[]): Found {
  let found: Found = value;
  for (const step of path) {
    if (found === undefined || step === null) return undefined;
    if (Array.isArray(found)) found = /^\s*[+-]?\d+$/.test(step) ? found.at(Number(step)) : undefined;
    else found = field(found, step);
  }
  return found;
}

function asJson(value: Found): Json | null {
  return value === undefined ? null : { value };
}

function asText(value: Found): string | null {
  if (value === undefined || value === null) return null;
  return typeof value === 'string' ? value : formatJson(value);
}

function holds(outer: Found, inner: JsonValue): boolean {
  if (Array.isArray(inner)) {
    return Array.isArray(outer) && inner.every((wanted) => outer.some((item) => holds(item, wanted)));
  }
  if (!isObject(inner)) return outer === inner;
  if (outer === undefined || !isObject(outer)) return false;
  return Object.entries(inner).every(([key, wanted]) => holds(field(outer, key), wanted));
}

/** At the top level only, an array also contains a scalar that is one of its items. */
function contains({ value: outer }: Json, { value: inner }: Json): boolean {
  return holds(outer, inner) || (Array.isArray(outer) && outer.includes(inner));
}

function has({ value }: Json, key: string): boolean {
  return Array.isArray(value) ? value.includes(key) : value === key || field(value, key) !== undefined;
}

export const DOCUMENTS: readonly Routine[] = [
  define('->', ['json', 'text'], 'json', ({ value }, key) => asJson(field(value, key)), { partial }),
  define('->', ['json', 'int'], 'json', ({ value }, index) => asJson(element(value, index)), { partial }),
  define('->>', ['json', 'text'], 'text', ({ value }, key) => asText(field(value, key)), { partial }),
  define('->>', ['json', 'int'], 'text', ({ value }, index) => asText(element(value, index)), { partial }),
  define('#>', ['json', 'text[]'], 'json', ({ value }, path) => asJson(follow(value, path)), { partial }),
  define('#>>', ['json', 'text[]'], 'text', ({ value }, path) => asText(follow(value, path)), { partial }),
  define('@>', ['json', 'json'], 'boolean', contains),
  define('<@', ['json', 'json'], 'boolean', (inner, outer) => contains(outer, inner)),
  define('?', ['json', 'text'], 'boolean', has),
  define('?|', ['json', 'text[]'], 'boolean', (json, keys) =>
    keys.some((key) => key !== null && has(json, key)),
  ),
  define('?&', ['json', 'text[]'], 'boolean', (json, keys) =>
    keys.every((key) => key === null || has(json, key)),
  ),
  define('jsonb_typeof json_typeof', ['json'], 'text', ({ value }) => kindOf(value)),
  define('jsonb_array_length json_array_length', ['json'], 'int', ({ value }) =>
    Array.isArray(value) ? value.length : fail(`a JSON ${kindOf(value)} has no array length`),
  ),
  ...SCALARS.map((type) => define('to_jsonb to_json', [type], 'json', toJson(type))),
  define(':key', ['timestamp'], 'text', jsonText('timestamp')),
  define(':array', ['json[]'], 'json', buildArray),
  define(':object', ['text[]', 'json[]'], 'json', buildObject),
].flat();
