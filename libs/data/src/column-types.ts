import type { Cell, LaneType } from './chunk.js';
import { canonicalDecimal, toDecimal } from './decimal.js';
import { tagOf } from './errors.js';
import { MAX_NESTING } from './limits.js';
import { DAY, MAX_TIME, toDate, toTimestamp } from './time.js';

export type TypeName =
  | 'boolean'
  | 'smallint'
  | 'int'
  | 'int53'
  | 'bigint'
  | 'real'
  | 'double'
  | 'numeric'
  | 'text'
  | 'uuid'
  | 'bytes'
  | 'json'
  | 'timestamp'
  | 'date';

export interface ColumnType {
  readonly name: TypeName;
  readonly lane: LaneType;
  /** Completes "expected ...". */
  readonly expected: string;
  /** Code that is true when `$` can be stored as it is. */
  readonly fits: string;
  /** The stored form of any other value, or `undefined` if it has none. */
  readonly convert: (value: unknown) => Cell | undefined;
  /** Code that gives a row's value from the stored `$`, where the two differ. It never shares a mutable value. */
  readonly read?: string;
  readonly precision?: number;
  readonly scale?: number;
}

const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

const integerOf = (bits: number) => (value: unknown) =>
  Number.isInteger(value) && (value as number) >= -(2 ** (bits - 1)) && (value as number) < 2 ** (bits - 1)
    ? (value as number)
    : undefined;

function toBigint(value: unknown): bigint | undefined {
  const exact =
    typeof value === 'bigint' ||
    Number.isSafeInteger(value) ||
    (typeof value === 'string' && /^[+-]?\d{1,30}$/.test(value));
  if (!exact) return undefined;
  const big = BigInt(value as bigint | number | string);
  return BigInt.asIntN(64, big) === big ? big : undefined;
}

/** `JSON.stringify` would turn these into `{}` or `null` without a word. */
function survivesJson(given: unknown, depth: number): boolean {
  if (tagOf(given) === 'Date') return !Number.isNaN((given as Date).getTime());
  const convertible = given as { toJSON?: () => unknown } | null | undefined;
  const value = typeof convertible?.toJSON === 'function' ? convertible.toJSON() : given;
  if (typeof value === 'number') return Number.isFinite(value);
  if (typeof value !== 'object' || value === null)
    return typeof value !== 'function' && typeof value !== 'symbol';
  if (depth >= MAX_NESTING) return false;
  if (Array.isArray(value) ? value.includes(undefined) : tagOf(value) !== 'Object') return false;
  return Object.values(value).every((inner) => survivesJson(inner, depth + 1));
}

function toJson(value: unknown): string | undefined {
  try {
    // In this order, because stringify finds a cycle at once.
    const text = JSON.stringify(value);
    return survivesJson(value, 0) ? text : undefined;
  } catch {
    return undefined;
  }
}

function numeric(precision?: number, scale?: number): ColumnType {
  const canonical = canonicalDecimal(precision, scale);
  const size = precision === undefined ? '' : ` that fits numeric(${precision},${scale})`;
  return {
    name: 'numeric',
    lane: 'object',
    precision,
    scale,
    expected: `a decimal${size}, as a string, a number or a bigint`,
    fits: 'false',
    convert(value) {
      if (typeof value !== 'string' && typeof value !== 'number' && typeof value !== 'bigint')
        return undefined;
      const text = String(value);
      return canonical.test(text) ? text : toDecimal(text, precision, scale);
    },
  };
}

const TIME = 'epoch milliseconds, a Date or an ISO 8601 string';

const TYPES: readonly ColumnType[] = [
  {
    name: 'boolean',
    lane: 'uint8',
    expected: 'true or false',
    fits: 'typeof $ === "boolean"',
    convert: (value) => (typeof value === 'boolean' ? Number(value) : undefined),
    read: '$ !== 0',
  },
  {
    name: 'smallint',
    lane: 'int16',
    expected: 'a whole number from -32768 to 32767',
    fits: 'typeof $ === "number" && ($ << 16) >> 16 === $',
    convert: integerOf(16),
  },
  {
    name: 'int',
    lane: 'int32',
    expected: 'a whole number from -2147483648 to 2147483647',
    fits: 'typeof $ === "number" && ($ | 0) === $',
    convert: integerOf(32),
  },
  // What `count` gives: Postgres's bigint, as far as a number holds it exactly. Only a view can have such a column.
  {
    name: 'int53',
    lane: 'float64',
    expected: 'a safe integer',
    fits: 'Number.isSafeInteger($)',
    convert: (value) => (Number.isSafeInteger(value) ? (value as number) : undefined),
  },
  {
    name: 'bigint',
    lane: 'int64',
    expected: 'a 64-bit integer, as a bigint, a safe integer or a string of digits',
    fits: 'typeof $ === "bigint" && BigInt.asIntN(64, $) === $',
    convert: toBigint,
  },
  {
    name: 'real',
    lane: 'float32',
    expected: 'a number in the range of a 32-bit float',
    fits: 'typeof $ === "number" && Math.abs($) < 3e38',
    convert: (value) =>
      typeof value === 'number' && Number.isFinite(Math.fround(value)) === Number.isFinite(value)
        ? value
        : undefined,
  },
  {
    name: 'double',
    lane: 'float64',
    expected: 'a number',
    fits: 'typeof $ === "number"',
    convert: (value) => (typeof value === 'number' ? value : undefined),
  },
  numeric(),
  {
    name: 'text',
    lane: 'object',
    expected: 'a string',
    fits: 'typeof $ === "string"',
    convert: (value) => (typeof value === 'string' ? value : undefined),
  },
  {
    name: 'uuid',
    lane: 'object',
    expected: 'a UUID string',
    fits: 'false',
    convert: (value) => (typeof value === 'string' && UUID.test(value) ? value.toLowerCase() : undefined),
  },
  {
    name: 'bytes',
    lane: 'object',
    expected: 'a Uint8Array',
    fits: 'false',
    convert: (value) => (tagOf(value) === 'Uint8Array' ? new Uint8Array(value as Uint8Array) : undefined),
    read: 'new Uint8Array($)',
  },
  {
    name: 'json',
    lane: 'object',
    expected: `a JSON value (no bigint, NaN, function, Map, Set or cycle; at most ${MAX_NESTING} deep)`,
    fits: 'false',
    convert: toJson,
    read: 'JSON.parse($)',
  },
  {
    name: 'timestamp',
    lane: 'float64',
    expected: TIME,
    fits: `typeof $ === "number" && Math.floor($) === $ && Math.abs($) <= ${MAX_TIME}`,
    convert: toTimestamp,
  },
  {
    name: 'date',
    lane: 'float64',
    expected: TIME,
    fits: `typeof $ === "number" && $ % ${DAY} === 0 && Math.abs($) <= ${MAX_TIME}`,
    convert: toDate,
  },
];

/** Those that a source can declare. */
export const TYPE_NAMES: readonly string[] = TYPES.map(({ name }) => name).filter((name) => name !== 'int53');

export function parseColumnType(text: string): ColumnType | undefined {
  const match = /^numeric\((\d{1,4})(?:, ?(\d{1,4}))?\)$/.exec(text);
  if (!match) return TYPES.find((type) => type.name === text);
  const precision = Number(match[1]);
  const scale = Number(match[2] ?? 0);
  return precision >= 1 && precision <= 1000 && scale <= precision ? numeric(precision, scale) : undefined;
}
