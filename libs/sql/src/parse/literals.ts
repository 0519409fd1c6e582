import type { A_Const, Node, TypeName } from 'libpg-query';
import { suggest } from '../../../data/src/index.js';
import { Refusal, unsupported } from '../refusal.js';
import type { Syntax } from '../syntax.js';
import { elementOf, type Scalar, type Type } from '../types.js';

const TYPES: Readonly<Record<string, Scalar>> = {
  bool: 'boolean',
  int2: 'smallint',
  int4: 'int',
  int8: 'bigint',
  float4: 'real',
  float8: 'double',
  double: 'double',
  numeric: 'numeric',
  text: 'text',
  varchar: 'text',
  uuid: 'uuid',
  bytea: 'bytes',
  bytes: 'bytes',
  json: 'json',
  jsonb: 'json',
  timestamp: 'timestamp',
  timestamptz: 'timestamp',
  date: 'date',
  interval: 'interval',
};

/** How the parser encodes the field in `INTERVAL '5' SECOND`. */
const INTERVAL_FIELDS: Readonly<Record<number, string>> = {
  2: 'month',
  4: 'year',
  8: 'day',
  1024: 'hour',
  2048: 'minute',
  4096: 'second',
};

export function namesOf(parts: readonly Node[] = []): string[] {
  return parts.map((part) => ('String' in part ? (part.String.sval ?? '') : '*'));
}

export function catalogName(parts: readonly Node[] | undefined): string {
  return namesOf(parts)
    .join('.')
    .replace(/^pg_catalog\./, '');
}

/** The parse tree leaves out a field that is zero or false. */
export function readLiteral({ ival, fval, boolval, sval, isnull }: A_Const, at: number): Syntax {
  if (isnull) return { kind: 'literal', at, text: null };
  if (sval) return { kind: 'literal', at, text: sval.sval ?? '' };
  if (boolval) return { kind: 'literal', at, text: String(boolval.boolval ?? false), type: 'boolean' };
  if (ival) return { kind: 'literal', at, text: String(ival.ival ?? 0), type: 'int' };
  if (!fval?.fval) throw unsupported('a bit string', at);
  const text = fval.fval.replaceAll('_', '');
  const whole = /^(-?)(\d+|0[xob][\da-f]+)$/i.exec(text);
  if (!whole) return { kind: 'literal', at, text, type: 'numeric' };
  const value = whole[1] ? -BigInt(whole[2]) : BigInt(whole[2]);
  const fits = (bits: number): boolean => BigInt.asIntN(bits, value) === value;
  return {
    kind: 'literal',
    at,
    text: String(value),
    type: fits(32) ? 'int' : fits(64) ? 'bigint' : 'numeric',
  };
}

export function readType(
  { names, typmods = [] }: TypeName,
  at: number,
): { name: string; scalar: Scalar; modifiers: number[] } {
  const name = catalogName(names);
  if (!Object.hasOwn(TYPES, name))
    throw unsupported(`the type ${name}`, at, suggest(name, Object.keys(TYPES)));
  const modifiers = typmods.map((node) =>
    'A_Const' in node && node.A_Const.ival ? (node.A_Const.ival.ival ?? 0) : NaN,
  );
  return { name, scalar: TYPES[name], modifiers };
}

/** The name in Postgres's catalog, which a cast gives to a column that has no other. */
export function typeLabel(type: Type): string {
  const scalar = elementOf(type) ?? type;
  return scalar === 'json' ? 'jsonb' : (Object.keys(TYPES).find((name) => TYPES[name] === scalar) ?? scalar);
}

export function readCast(operand: Syntax, written: TypeName, at: number): Syntax {
  const { name, scalar, modifiers } = readType(written, at);
  const { arrayBounds } = written;
  const type = arrayBounds ? (`${scalar}[]` as const) : scalar;
  if (modifiers.length === 0) return { kind: 'cast', at, type, modifiers, operands: [operand] };
  if (type === 'interval') {
    return { kind: 'cast', at, type, modifiers: [], operands: [withField(operand, modifiers, at)] };
  }
  const [size, scale = 0] = modifiers;
  const valid =
    name === 'numeric'
      ? modifiers.length <= 2 && size >= 1 && size <= 1000 && Math.abs(scale) <= 1000
      : name === 'varchar' && size >= 1;
  if (!valid || arrayBounds) throw unsupported(`the type ${name}(${modifiers.join(',')})`, at);
  return {
    kind: 'cast',
    at,
    type,
    modifiers: name === 'numeric' ? [size, scale] : [size],
    operands: [operand],
  };
}

function withField(operand: Syntax, modifiers: readonly number[], at: number): Syntax {
  const field = modifiers.length === 1 && INTERVAL_FIELDS[modifiers[0]];
  const amount = field === 'second' ? /^[+-]?\d+(\.\d+)?$/ : /^[+-]?\d+$/;
  if (!field || operand.kind !== 'literal' || !amount.test(operand.text ?? '')) {
    throw new Refusal(
      `an interval's field must follow one whole number. Write INTERVAL '1 day 2 hours'.`,
      at,
    );
  }
  return { ...operand, text: `${operand.text} ${field}` };
}
