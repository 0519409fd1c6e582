import type { Untyped } from './api.js';
import { clientError } from './errors.js';
import { demand, tagOf } from './options.js';
import type { WireColumn, WireSortKey, WireType } from './protocol.js';

export type Compare<T> = (a: T, b: T) => number;

/** NaN is the greatest. It also serves for bigints and booleans. */
function compareNumbers(a: number, b: number): number {
  return a < b ? -1 : a > b ? 1 : Number(a !== a) - Number(b !== b);
}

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

export function compareBytes(a: Uint8Array, b: Uint8Array): number {
  const shared = Math.min(a.length, b.length);
  for (let n = 0; n < shared; n++) if (a[n] !== b[n]) return a[n] - b[n];
  return a.length - b.length;
}

const ZERO = 48;

function pointOf(decimal: string): number {
  const point = decimal.indexOf('.');
  return point < 0 ? decimal.length : point;
}

/** The server writes no leading zero, no exponent and no negative zero. */
function compareNumerics(a: string, b: string): number {
  const sign = a[0] === '-' ? -1 : 1;
  if (sign < 0 !== (b[0] === '-')) return sign;
  const point = pointOf(a);
  if (point !== pointOf(b)) return sign * (point - pointOf(b));
  for (let n = 0; n < a.length || n < b.length; n++) {
    const difference = (a.charCodeAt(n) || ZERO) - (b.charCodeAt(n) || ZERO);
    if (difference !== 0 && n !== point) return sign * difference;
  }
  return 0;
}

const ORDERINGS: { readonly [T in WireType]?: Compare<never> } = {
  text: compareTexts,
  uuid: compareTexts,
  bytes: compareBytes,
  numeric: compareNumerics,
};

export function parseOrderBy(orderBy: unknown): WireSortKey[] {
  const advice = "`orderBy` is a column's name, an object such as { total: 'desc' }, or a list of those.";
  return (orderBy === undefined ? [] : [orderBy].flat()).flatMap((sort) => {
    if (typeof sort === 'string') return { column: sort, descending: false, nullsFirst: false };
    demand(tagOf(sort) === 'Object', advice);
    return Object.entries(sort as object).map(([column, direction]) => {
      demand(direction === 'asc' || direction === 'desc', advice);
      return { column, descending: direction === 'desc', nullsFirst: direction === 'desc' };
    });
  });
}

/** Orders rows as Postgres does, with text in the "C" collation. */
export function rowOrder(keys: readonly WireSortKey[], columns: readonly WireColumn[]): Compare<Untyped> {
  const comparers = keys.map(({ column }) => {
    const type = columns.find(({ name }) => name === column)?.type;
    if (!type) {
      const names = columns.map(({ name }) => name).join(', ');
      throw clientError('UNKNOWN_COLUMN', `\`orderBy\` names "${column}", but the columns are ${names}.`);
    }
    demand(type !== 'json', `\`orderBy\` cannot sort by the json column "${column}".`);
    return (ORDERINGS[type] ?? compareNumbers) as Compare<unknown>;
  });
  return (a, b) => {
    for (let n = 0; n < keys.length; n++) {
      const { column, descending, nullsFirst } = keys[n];
      const x = a[column];
      const y = b[column];
      if (x === y) continue;
      if (x === null || y === null) return (x === null) === nullsFirst ? -1 : 1;
      const sign = comparers[n](x, y);
      if (sign !== 0) return descending ? -sign : sign;
    }
    return 0;
  };
}
