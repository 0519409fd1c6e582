import { MAX_NESTING, MAX_ROW_BYTES } from '../../../data/src/index.js';
import { isNumber, type Scalar } from '../types.js';
import { fail, outOfRange } from './failure.js';
import type { Json, JsonValue } from './json.js';
import { textFormOf } from './text-forms.js';

/** How a value is written as a JSON string, or as an object's key. */
export function jsonText(type: Scalar): (value: unknown) => string {
  const [, format] = textFormOf(type);
  return type === 'timestamp' ? (value) => format(value).replace(' ', 'T') : format;
}

export function toJson(type: Scalar): (value: unknown) => Json {
  if (type === 'json') return (value) => value as Json;
  if (type === 'boolean') return (value) => ({ value: value as boolean });
  const format = jsonText(type);
  if (!isNumber(type)) return (value) => ({ value: format(value) });
  return (value) => {
    // Through text, so that a real keeps only its own digits. JSON has no -0, NaN or infinity.
    const text = format(value);
    if (Number.isFinite(Number(text))) return { value: Number(text) + 0 };
    return type === 'numeric' ? outOfRange('a JSON number') : { value: text };
  };
}

/** Parts are shared, not copied, so without this a few calls could build a value too large to print. */
function bounded(whole: JsonValue): Json {
  let size = 0;
  const visit = (value: JsonValue, depth: number): void => {
    size += typeof value === 'string' ? value.length + 1 : 1;
    if (size > MAX_ROW_BYTES) fail('a JSON value may be at most 16 MiB');
    if (typeof value !== 'object' || value === null) return;
    if (depth >= MAX_NESTING) fail(`JSON may nest at most ${MAX_NESTING} deep`);
    for (const inner of Array.isArray(value) ? value : Object.entries(value).flat()) visit(inner, depth + 1);
  };
  visit(whole, 0);
  return { value: whole };
}

export function buildArray(items: readonly (Json | null)[]): Json {
  return bounded(items.map((item) => item && item.value));
}

export function buildObject(keys: readonly (string | null)[], values: readonly (Json | null)[]): Json {
  const entries = values.map(
    (item, n) => [keys[n] ?? fail('a JSON key cannot be NULL'), item && item.value] as const,
  );
  return bounded(Object.fromEntries(entries));
}
