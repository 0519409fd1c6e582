import { anyNullable, constant, form, type Comparison, type Expression } from '../expression.js';
import { Refusal } from '../refusal.js';
import { elementOf, isScalar, widens, type Scalar, type Type } from '../types.js';
import { array, callNamed } from './calls.js';
import { commonType, typeList, type Coercion, type Operand } from './coercion.js';

/** A double tells apart, and keeps in order, all decimals of this many digits. */
const DOUBLE_DIGITS = 15;

/** Whether `int` compares with `other` as a double just as it does exactly, which spares each row a conversion. */
function comparesAsDouble(int: Operand, other: Operand): boolean {
  if (int.kind !== 'column' || !widens(int.type, 'int53')) return false;
  if (other.type === 'bigint') return true;
  return other.type === 'numeric' && other.kind === 'constant' && String(other.value).length <= DOUBLE_DIGITS;
}

function comparedAs(left: Operand, right: Operand, at: number): Scalar {
  const type = commonType([left, right]);
  if (!type || !isScalar(type)) {
    throw new Refusal(`cannot compare ${typeList([left, right]).join(' with ')}. A cast may help.`, at);
  }
  const mixed = left.type && right.type && left.type !== right.type;
  return type === 'real' && mixed ? 'double' : type;
}

/** Both operands, as the one type in which they are compared. */
export function comparable(coercion: Coercion, left: Operand, right: Operand, at: number): Expression[] {
  const cheap = comparesAsDouble(left, right) || comparesAsDouble(right, left);
  const type = cheap ? 'double' : comparedAs(left, right, at);
  return [left, right].map((operand) => coercion.implicit(operand, type, 'each side of this comparison', at));
}

export function compare(
  coercion: Coercion,
  operator: Comparison,
  left: Operand,
  right: Operand,
  at: number,
): Expression {
  const operands = comparable(coercion, left, right, at);
  return { kind: 'compare', type: 'boolean', nullable: anyNullable(operands), operands, operator };
}

/** NULLIF gives its first operand as `=` took it, and `=` takes mixed integers, floats or times as they are. */
export function nullifType(left: Operand, right: Operand, at: number): Type {
  const type = comparedAs(left, right, at);
  if (!left.type) return type;
  const converted = type === 'numeric' || (type === 'double' && left.type !== 'real');
  return converted ? type : left.type;
}

export function equalsAny(coercion: Coercion, value: Operand, list: Operand, at: number): Expression {
  const element = list.type && elementOf(list.type);
  if (list.type && !element) throw new Refusal(`ANY and ALL take an array, not ${list.type}.`, at);
  const type = comparedAs(value, element ? constant(element, null) : list, at);
  const set = callNamed(':set', coercion.implicit(list, `${type}[]`, 'the array', at));
  return form('in', 'boolean', [coercion.implicit(value, type, 'the value', at), set]);
}

function readsRow(operand: Operand): boolean {
  if (operand.kind === 'untyped') return false;
  return operand.kind === 'column' || operand.operands.some(readsRow);
}

/** As in Postgres, two or more items that read no column take one type, and each other item is compared alone. */
export function inList(
  coercion: Coercion,
  value: Operand,
  items: readonly Operand[],
  at: number,
): Expression {
  const fixed = items.filter((item) => !readsRow(item));
  const type = fixed.length > 1 ? commonType([value, ...fixed]) : undefined;
  const tests: Expression[] = [];
  if (type && isScalar(type)) {
    const elements = fixed.map((item) => coercion.implicit(item, type, 'an item of IN', at));
    tests.push(equalsAny(coercion, value, array(type, elements), at));
  }
  for (const item of tests.length > 0 ? items.filter(readsRow) : items) {
    tests.push(compare(coercion, '=', value, item, at));
  }
  return tests.length === 1 ? tests[0] : form('or', 'boolean', tests);
}
