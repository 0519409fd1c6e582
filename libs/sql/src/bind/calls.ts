import { RingsideError } from '../../../data/src/index.js';
import { anyNullable, constant, form, type Expression } from '../expression.js';
import { routineOf } from '../routines/catalog.js';
import { routineId } from '../routines/routine.js';
import type { Scalar } from '../types.js';
import { charged } from './constant-budget.js';

function constantValues(operands: readonly Expression[]): unknown[] | undefined {
  const values = operands.flatMap((operand) => (operand.kind === 'constant' ? [operand.value] : []));
  return values.length === operands.length ? values : undefined;
}

/** A call on constants becomes its result. One that fails stays a call, since no row may ever reach it. */
export function call(id: string, operands: readonly Expression[]): Expression {
  const { gives, run, partial = false } = routineOf(id);
  const values = constantValues(operands);
  try {
    if (values) return constant(gives, values.includes(null) ? null : charged(run(...values)));
  } catch (error) {
    if (!(error instanceof RingsideError)) throw error;
  }
  return { kind: 'call', type: gives, nullable: partial || anyNullable(operands), operands, routine: id };
}

/** For operands that already have the routine's types. */
export function callNamed(name: string, ...operands: Expression[]): Expression {
  const types = operands.map((operand) => operand.type);
  return call(routineId(name, types), operands);
}

export function array(element: Scalar, operands: readonly Expression[]): Expression {
  const values = constantValues(operands);
  return values ? constant(`${element}[]`, values) : form('array', `${element}[]`, operands);
}
