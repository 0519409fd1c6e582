import { preview, suggest, tagOf, type Column, type Schema } from '../../../data/src/index.js';
import { unknownColumn } from '../bind/scope.js';
import { Refusal } from '../refusal.js';
import { negated, type Syntax } from '../syntax.js';
import type { Origin } from './parameters.js';

const COMPARISONS = { eq: '=', ne: '<>', gt: '>', gte: '>=', lt: '<', lte: '<=' } as const;
const OPERATORS = [...Object.keys(COMPARISONS), 'in', 'notIn', 'like', 'ilike'];

type Operator = keyof typeof COMPARISONS | 'in' | 'notIn' | 'like' | 'ilike';

interface Clause {
  readonly column: Column;
  readonly operator: Operator;
  /** If so, it takes no value. */
  readonly testsNull: boolean;
}

/** A filter written as an object, taken apart into a shape that many filters share, and its own values. */
export class ObjectForm {
  shape = '';
  readonly values: unknown[] = [];
  private readonly clauses: Clause[] = [];

  constructor(schema: Schema, where: object) {
    const names = keysOf(where);
    if (!names) throw new Refusal(`a filter is SQL text or a plain object, not ${preview(where)}.`);
    for (const name of names) {
      const column = schema.column(name);
      if (!column) throw unknownColumn(schema, name);
      this.read(column, (where as Record<string, unknown>)[name]);
    }
  }

  syntax(): Syntax {
    let index = 0;
    const operands = this.clauses.map(({ column, operator, testsNull }): Syntax => {
      const at = 0;
      const subject: Syntax = { kind: 'column', at, name: column.name, quoted: true };
      if (testsNull) return negated({ kind: 'isNull', at, operands: [subject] }, operator === 'ne');
      const operands: Syntax[] = [subject, { kind: 'parameter', at, index: index++ }];
      if (operator === 'in' || operator === 'notIn')
        return negated({ kind: 'any', at, operands }, operator !== 'in');
      if (operator === 'like' || operator === 'ilike') {
        return { kind: 'like', at, ignoreCase: operator === 'ilike', operands };
      }
      return { kind: 'compare', at, operator: COMPARISONS[operator], operands };
    });
    return operands.length === 1 ? operands[0] : { kind: 'and', at: 0, operands };
  }

  /** One for each value. */
  origins(): Origin[] {
    return this.clauses
      .filter(({ testsNull }) => !testsNull)
      .map(({ column: { name }, operator }) => ({
        label: `${operator === 'eq' ? 'the value' : `"${operator}"`} for column "${name}"`,
        details: { column: name },
      }));
  }

  private read(column: Column, condition: unknown): void {
    if (Array.isArray(condition))
      refuse(column, 'is given a bare array. To match any of its items, use { in: [...] }.');
    if (typeof condition !== 'object' || tagOf(condition) !== 'Object')
      return this.add(column, 'eq', condition);
    const operators = keysOf(condition as object);
    if (!operators?.length) refuse(column, `needs a value, or one of the operators ${OPERATORS.join(', ')}.`);
    for (const operator of operators) {
      if (!OPERATORS.includes(operator)) {
        const json = column.type.name === 'json' ? ' To match a JSON object, use { eq: {...} }.' : '';
        refuse(
          column,
          `has the unknown operator ${preview(operator)}. ${suggest(operator, OPERATORS)}${json}`,
        );
      }
      this.add(column, operator as Operator, (condition as Record<string, unknown>)[operator]);
    }
  }

  private add(column: Column, operator: Operator, value: unknown): void {
    if (value === undefined)
      refuse(column, 'is given undefined. Leave the condition out, or use null for NULL.');
    const testsNull = value === null && (operator === 'eq' || operator === 'ne');
    const isList = (operator === 'in' || operator === 'notIn') && Array.isArray(value);
    if (!testsNull && (value === null || (isList && value.includes(null)))) {
      refuse(
        column,
        `is given null in "${operator}", which nothing compares with. Only eq and ne take null.`,
      );
    }
    if ((operator === 'like' || operator === 'ilike') && column.type.name !== 'text') {
      refuse(column, `is ${column.type.name}, and "${operator}" needs text.`);
    }
    this.clauses.push({ column, operator, testsNull });
    this.shape += `${column.lane}${operator}${testsNull ? '!' : ' '}`;
    if (!testsNull) this.values.push(value);
  }
}

/** It is `undefined` for an object that may hold conditions which its keys do not show, and so would match too much. */
function keysOf(object: object): string[] | undefined {
  if (tagOf(object) !== 'Object' || Object.getOwnPropertySymbols(object).length > 0) return undefined;
  const keys = Object.keys(object);
  if (keys.length > 0) return keys;
  const prototype = Object.getPrototypeOf(object) as object | null;
  return prototype === null || Object.getPrototypeOf(prototype) === null ? keys : undefined;
}

function refuse({ name }: Column, reason: string): never {
  throw new Refusal(`column "${name}" ${reason}`, undefined, 'INVALID_FILTER', { column: name });
}
