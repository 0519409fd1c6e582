import { MAX_COLUMNS, preview } from '../../../../data/src/index.js';
import type { Untyped } from '../../bind/coercion.js';
import { named } from '../../bind/scope.js';
import type { Expression } from '../../expression.js';
import { typeLabel } from '../../parse/literals.js';
import type { QuerySyntax, Target } from '../../query-syntax.js';
import { Refusal, tooManyColumns } from '../../refusal.js';
import type { Syntax } from '../../syntax.js';
import type { Identities } from '../expressions/identity.js';
import type { Names } from './names.js';
import type { ClauseScope } from './scope.js';
import { storable } from './sorts.js';

export interface Item {
  readonly name: string;
  readonly value: Expression;
  readonly at: number;
  readonly untyped?: Untyped;
}

/** The name that Postgres gives a value with no alias, and whether a cast or a CASE around it would keep that. */
function labelOf(syntax: Syntax, scope?: ClauseScope): [label: string, kept: boolean] {
  switch (syntax.kind) {
    case 'column':
      return [scope?.entry(syntax, syntax.at)?.name ?? syntax.name, true];
    case 'function':
    case 'aggregate':
      return [syntax.name, true];
    case 'rowNumber':
      return ['row_number', true];
    case 'coalesce':
    case 'greatest':
    case 'least':
    case 'nullif':
      return [syntax.kind, true];
    case 'subquery':
      if (syntax.test === 'in') return ['?column?', false];
      return [syntax.test === 'exists' ? 'exists' : firstLabel(syntax.query), true];
    case 'cast':
    case 'case': {
      const inner = labelOf(syntax.operands[syntax.operands.length - 1], scope);
      return inner[1] ? inner : [syntax.kind === 'cast' ? typeLabel(syntax.type) : 'case', false];
    }
    default:
      return ['?column?', false];
  }
}

function firstLabel(query: QuerySyntax): string {
  if (query.kind === 'union') return firstLabel(query.branches[0]);
  const [target] = query.targets;
  return target.kind === 'value' ? (target.alias ?? labelOf(target.value)[0]) : '?column?';
}

function bindTarget(target: Target, names: Names, scope: ClauseScope): Item[] {
  const { at } = target;
  if (target.kind === 'value') {
    const operand = scope.binder.bind(target.value);
    const value = storable(scope.binder.coercion.typed(operand), at);
    const name = target.alias ?? labelOf(target.value, scope)[0];
    return [{ name, value, at, untyped: operand.kind === 'untyped' ? operand : undefined }];
  }
  const { qualifier } = target;
  const range = qualifier === undefined ? names : names.range(qualifier, at);
  if (!range) throw names.unknown({ name: '*', quoted: false, qualifier }, at);
  return range.entries.all.map((entry) => ({ name: entry.name, value: scope.mention(entry, at), at }));
}

export function bindTargets(targets: readonly Target[], names: Names, scope: ClauseScope): Item[] {
  const items: Item[] = [];
  for (const target of targets) {
    const bound = bindTarget(target, names, scope);
    if (items.length + bound.length > MAX_COLUMNS) throw tooManyColumns('a SELECT', target.at);
    items.push(...bound);
  }
  return items;
}

/** The item that a number or a bare name in ORDER BY, GROUP BY or DISTINCT ON stands for, if it stands for one. */
export function findItem<T extends Item>(
  items: readonly T[],
  syntax: Syntax,
  clause: string,
  identities: Identities,
): T | undefined {
  if (syntax.kind === 'literal') {
    const item = syntax.type === 'int' ? items[Number(syntax.text) - 1] : undefined;
    if (item) return item;
    throw new Refusal(
      `a constant in ${clause} is the position of a column, from 1 to ${items.length}.`,
      syntax.at,
    );
  }
  if (syntax.kind !== 'column' || syntax.qualifier !== undefined) return undefined;
  const found = named(items, syntax);
  if (new Set(found.map(({ value }) => identities.of(value))).size <= 1) return found[0];
  throw new Refusal(`${preview(syntax.name)} in ${clause} is ambiguous.`, syntax.at);
}
