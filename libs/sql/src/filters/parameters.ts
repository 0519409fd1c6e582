import { parseColumnType, type ColumnType } from '../../../data/src/column-types.js';
import { preview, RingsideError } from '../../../data/src/index.js';
import { Refusal } from '../refusal.js';
import { elementOf, type Scalar, type Type } from '../types.js';
import { interval, parseInterval } from '../values/interval.js';
import { readJson } from '../values/json.js';

/** Gives a copy of a caller's value in the form that expressions use, or throws a Refusal. */
export type Converter = (value: unknown) => unknown;

/** What a converter says about a value that it refuses. */
export interface Origin {
  readonly label: string;
  readonly at?: number;
  readonly details?: Readonly<Record<string, string>>;
}

interface Conversion {
  readonly expected: string;
  /** It gives `undefined` for a value that is not of the type. */
  readonly convert: (value: unknown) => unknown;
}

export function converterFor(type: Type, { label, at, details }: Origin): Converter {
  const refuse = (what: string, expected: string, value: unknown): never => {
    throw new Refusal(`${what} must be ${expected}, not ${preview(value)}.`, at, 'INVALID_FILTER', details);
  };
  const element = elementOf(type);
  const { expected, convert } = conversionFor(element ?? (type as Scalar));
  const one = (what: string, value: unknown): unknown =>
    value === null ? null : (convert(value) ?? refuse(what, expected, value));
  if (!element) return (value) => one(label, value);
  const each = `each item of ${label}`;
  return (list) => {
    if (list === null) return null;
    return Array.isArray(list)
      ? Array.from(list, (item) => one(each, item))
      : refuse(label, 'an array', list);
  };
}

function conversionFor(type: Scalar): Conversion {
  if (type === 'interval') return { expected: 'milliseconds, or text such as "1 day"', convert: toInterval };
  const { expected, convert } = parseColumnType(type) as ColumnType;
  const then = <Stored>(finish: (stored: Stored, value: unknown) => unknown): Conversion['convert'] => {
    return (value) => {
      const stored = convert(value);
      return stored === undefined ? undefined : finish(stored as Stored, value);
    };
  };
  switch (type) {
    case 'boolean':
      return { expected, convert: then(Boolean) };
    // SQL calls it a bigint, so a caller may well pass one.
    case 'int53':
      return { expected, convert: (value) => convert(typeof value === 'bigint' ? Number(value) : value) };
    // These three do what storing in the lane does.
    case 'smallint':
    case 'int':
      return { expected, convert: then((stored: number) => stored | 0) };
    case 'real':
      return { expected, convert: then(Math.fround) };
    case 'json':
      return {
        expected: `${expected} with no undefined in it`,
        convert: then((stored: string, value) => (holdsUndefined(value) ? undefined : readJson(stored))),
      };
    default:
      return { expected, convert };
  }
}

/** JSON would drop it, and `doc @> { tenant: undefined }` would then match every tenant. */
function holdsUndefined(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return value === undefined;
  if (typeof (value as { toJSON?: unknown }).toJSON === 'function') return false;
  return (Array.isArray(value) ? Array.from(value) : Object.values(value)).some(holdsUndefined);
}

function toInterval(value: unknown): unknown {
  try {
    if (typeof value === 'string') return parseInterval(value);
    const microseconds = typeof value === 'number' ? Math.round(value * 1000) : NaN;
    return Number.isFinite(microseconds) ? interval(0, 0, BigInt(microseconds)) : undefined;
  } catch (error) {
    if (error instanceof RingsideError) return undefined;
    throw error;
  }
}
