import type { TypeName } from '../../../data/src/column-types.js';
import { parseArray } from './array-text.js';
import type { CatalogColumn } from './catalog.js';
import { parseNumber } from './number-text.js';
import { parseTime } from './time-text.js';

/** Turns a value as Postgres prints it into one that a write takes. The copy and the stream share it. */
export type Parse = (text: string) => unknown;

const asIs: Parse = (text) => text;
const toBoolean: Parse = (text) => text === 't';
const toJson: Parse = (text) => JSON.parse(text) as unknown;
const toReal: Parse = (text) => Math.fround(parseNumber(text));
/** JSON has no NaN or Infinity. */
const toJsonNumber: Parse = (text) => (Number.isFinite(Number(text)) ? Number(text) : text);

const NATURAL = new Map(
  Object.entries({
    bool: 'boolean',
    int2: 'smallint',
    int4: 'int',
    int8: 'bigint',
    oid: 'bigint',
    float4: 'real',
    float8: 'double',
    numeric: 'numeric',
    uuid: 'uuid',
    bytea: 'bytes',
    json: 'json',
    jsonb: 'json',
    array: 'json',
    timestamp: 'timestamp',
    timestamptz: 'timestamp',
    date: 'date',
  }),
);

const INTEGERS = ['int2', 'int4', 'int8', 'oid'];
const from = (types: string[], parse: Parse): [string, Parse][] => types.map((type) => [type, parse]);

/** For each of our types but `text`, which takes all, the Postgres types that it takes. */
const PARSERS: Partial<Record<TypeName, [string, Parse][]>> = {
  boolean: from(['bool'], toBoolean),
  smallint: from(['int2'], parseNumber),
  int: from(INTEGERS, parseNumber),
  bigint: from(INTEGERS, BigInt),
  real: from(['float4'], toReal),
  double: [...from(['float4'], toReal), ...from(['float8', 'numeric', ...INTEGERS], parseNumber)],
  numeric: from(['numeric', ...INTEGERS], asIs),
  uuid: from(['uuid', 'text', 'varchar'], asIs),
  bytes: from(['bytea'], (text) => Buffer.from(text.slice(2), 'hex')),
  json: from(['json', 'jsonb'], toJson),
  timestamp: from(['timestamp', 'timestamptz', 'date'], parseTime),
  date: from(['date'], parseTime),
};

const ELEMENTS = new Map([
  ...from(['bool'], toBoolean),
  ...from(['int2', 'int4', 'float4', 'float8'], toJsonNumber),
  ...from(['json', 'jsonb'], toJson),
]);

/** The type of a column that the app has not declared. */
export function naturalType({ type, modifier, notNull }: CatalogColumn): string {
  let name = NATURAL.get(type) ?? 'text';
  if (name === 'numeric' && modifier >= 4) {
    const [precision, scale] = [(modifier - 4) >> 16, (modifier - 4) & 0xffff];
    if (scale <= precision) name = `numeric(${precision},${scale})`;
  }
  // JSON's own null is a NULL in a row.
  return notNull && type !== 'json' && type !== 'jsonb' ? name : `${name}?`;
}

/** Gives nothing if a column of our type cannot hold theirs. */
export function parserOf(ours: TypeName, { type, element, delimiter }: CatalogColumn): Parse | undefined {
  if (ours === 'text') return asIs;
  if (ours !== 'json' || type !== 'array') return PARSERS[ours]?.find(([theirs]) => theirs === type)?.[1];
  const parse = ELEMENTS.get(element ?? '') ?? asIs;
  return (text) => parseArray(text, delimiter ?? ',', parse);
}
