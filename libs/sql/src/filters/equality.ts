import { compile, type Column, type Key, type Schema } from '../../../data/src/index.js';
import type { Expression } from '../expression.js';
import type { Arguments, Equality } from '../filter.js';
import { castId, keepsValue } from '../routines/casts.js';
import type { Scalar } from '../types.js';
import { keyFunction, type ValueSet } from '../values/value-set.js';

/** From the key of what a column was cast to, back to the column's own. It is `null` if no value casts to that. */
type Uncast = (key: Key) => Key | null;

/** One column, and the keys that a condition allows it. They may repeat, or be `null`. */
interface Restriction {
  readonly name: string;
  readonly keys: (args: Arguments) => readonly (Key | null)[];
}

const MAX_EQUALITIES = 4;

function whole(convert: (digits: string) => Key): Uncast {
  return (key) => (String(key).includes('.') ? null : convert(String(key)));
}

const UNCASTS: ReadonlyMap<string, Uncast> = new Map([
  [castId('smallint', 'bigint'), Number],
  [castId('int', 'bigint'), Number],
  [castId('int53', 'bigint'), Number],
  [castId('int53', 'numeric'), whole(Number)],
  [castId('smallint', 'numeric'), whole(Number)],
  [castId('int', 'numeric'), whole(Number)],
  [castId('bigint', 'numeric'), whole(BigInt)],
]);

/** For a condition whose literals have been lifted into parameters. */
export function findEqualities(condition: Expression, schema: Schema): Equality[] {
  const conjuncts = flatten('and', condition, []);
  const merit = (column: Column): number =>
    schema.key.includes(column) ? 2 : column.type.name === 'boolean' ? 0 : 1;
  const candidates = conjuncts
    .flatMap((conjunct) => restrictionOf(conjunct) ?? [])
    .map(({ name, keys }) => ({ column: schema.column(name) as Column, keys }))
    .sort((a, b) => merit(b.column) - merit(a.column));
  return candidates.slice(0, MAX_EQUALITIES).map(({ column, keys }) => ({
    column,
    exact: conjuncts.length === 1,
    keyAt: compileKeyReader(column),
    keysOf: (args) => [...new Set(keys(args))].filter((key) => key !== null),
  }));
}

function flatten(kind: 'and' | 'or', node: Expression, into: Expression[]): Expression[] {
  if (node.kind !== kind) into.push(node);
  else for (const operand of node.operands) flatten(kind, operand, into);
  return into;
}

function restrictionOf(conjunct: Expression): Restriction | undefined {
  const choices: Restriction[] = [];
  for (const node of flatten('or', conjunct, [])) {
    if (node.kind !== 'in' && !(node.kind === 'compare' && node.operator === '=')) return undefined;
    const [left, right] = node.operands;
    const choice = restrict(left, right) ?? restrict(right, left);
    if (!choice || choice.name !== (choices[0] ?? choice).name) return undefined;
    choices.push(choice);
  }
  if (choices.length === 1) return choices[0];
  return { name: choices[0].name, keys: (args) => choices.flatMap(({ keys }) => keys(args)) };
}

function restrict(subject: Expression, allowed: Expression): Restriction | undefined {
  const cast = subject.kind === 'call' ? subject.routine : undefined;
  const uncast = cast === undefined || keepsValue(cast) ? (key: Key) => key : UNCASTS.get(cast);
  const column = cast === undefined ? subject : subject.operands[0];
  if (!uncast || column.kind !== 'column' || column.type === 'json' || allowed.kind !== 'parameter')
    return undefined;
  const { index, type } = allowed;
  const keyOf = keyFunction(subject.type as Scalar) ?? ((value) => value as Key);
  return {
    name: column.name,
    keys({ [index]: value }) {
      if (value === null) return [];
      if (type !== 'set') return [uncast(keyOf(value))];
      return Array.from(value as ValueSet, (key) => (key === null ? null : uncast(key)));
    },
  };
}

function compileKeyReader({ type, nullable, lane, nullLane }: Column): Equality['keyAt'] {
  const keyOf = keyFunction(type.name);
  const cell = `chunk[${lane}][at]`;
  const isNull = nullLane > 0 ? `chunk[${nullLane}][at] !== 0` : `${cell} === null`;
  const key = keyOf ? `keyOf(${cell})` : cell;
  return compile({ keyOf }, `return (chunk, at) => ${nullable ? `${isNull} ? null : ` : ''}${key};`);
}
