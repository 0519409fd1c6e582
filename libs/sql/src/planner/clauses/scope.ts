import { preview } from '../../../../data/src/index.js';
import { Binder } from '../../bind/bind.js';
import { VOLATILE } from '../../bind/functions.js';
import type { Scope } from '../../bind/scope.js';
import type { Expression } from '../../expression.js';
import { Refusal, unsupported } from '../../refusal.js';
import type { Identifier, Syntax, SyntaxOf } from '../../syntax.js';
import { columnsRead, conjunctsOf, rewrite } from '../expressions/tree.js';
import type { Context, Enclosing } from './context.js';
import type { Entry, Names } from './names.js';
import { bindSubquery } from './subquery.js';
import { isWindow } from './windows.js';

/** What the clauses of one SELECT share. */
export interface Level {
  readonly context: Context;
  readonly enclosing: Enclosing | undefined;
  /** The columns that it reads of the enclosing query, and where. */
  readonly outer: Map<number, number>;
  /** Where each column in a bound expression was named. */
  readonly places: WeakMap<Expression, number>;
}

/** What one clause allows beside the columns of FROM. */
export interface Clause {
  readonly name: string;
  /** It may read the enclosing query. */
  readonly correlates?: boolean;
  /** Names that hide those of FROM. */
  readonly own?: readonly Entry[];
  readonly aggregate?: (call: SyntaxOf<'aggregate'>) => Expression;
  readonly rowNumber?: (call: SyntaxOf<'rowNumber'>) => Expression;
}

export function correlated(at: number): Refusal {
  const rule =
    'Only the WHERE of EXISTS or IN may read the query just around it, with no aggregate or LIMIT beside it.';
  return unsupported(
    'a correlated subquery of this kind',
    at,
    `${rule} Join to a subquery with GROUP BY instead.`,
  );
}

/** Binds the expressions of one clause. */
export class ClauseScope implements Scope, Enclosing {
  readonly binder = new Binder(this);
  readonly enclosing: Enclosing | undefined;

  constructor(
    private readonly level: Level,
    private readonly names: Names,
    private readonly clause: Clause,
  ) {
    this.enclosing = level.enclosing;
  }

  conjuncts(condition: Syntax | undefined): Expression[] {
    return condition
      ? conjunctsOf(this.binder.condition(condition, `the condition of ${this.clause.name}`))
      : [];
  }

  entry(identifier: Identifier, at: number): Entry | undefined {
    const own =
      identifier.qualifier === undefined && this.clause.own?.find(({ name }) => name === identifier.name);
    return own || this.names.find(identifier, at);
  }

  /** A copy of the value, so that each mention of a column has a place of its own. */
  mention({ value }: Entry, at: number): Expression {
    return rewrite(value, (node) => {
      this.level.context.graph.spend(1);
      if (node.kind !== 'column') return undefined;
      const mention = { ...node };
      this.level.places.set(mention, at);
      return mention;
    });
  }

  find(identifier: Identifier, at: number): Expression | undefined {
    const entry = this.entry(identifier, at);
    return entry && this.mention(entry, at);
  }

  column(identifier: Identifier, at: number): Expression {
    const own = this.find(identifier, at);
    if (own) return own;
    for (let query = this.enclosing; query; query = query.enclosing) {
      const value = query.find(identifier, at);
      if (!value) continue;
      if (query !== this.enclosing || !this.clause.correlates) throw correlated(at);
      for (const id of columnsRead(value)) if (!this.level.outer.has(id)) this.level.outer.set(id, at);
      return value;
    }
    throw this.names.unknown(identifier, at);
  }

  intercept(syntax: Syntax): Expression | undefined {
    const { context } = this.level;
    const { aggregate, rowNumber, name } = this.clause;
    context.graph.spend(1);
    switch (syntax.kind) {
      case 'aggregate':
        if (aggregate) return aggregate(syntax);
        throw new Refusal(`the aggregate ${syntax.name}() cannot stand in ${name}.`, syntax.at);
      case 'rowNumber':
        if (rowNumber) return rowNumber(syntax);
        throw new Refusal(`row_number() cannot stand in ${name}. Select it in a subquery.`, syntax.at);
      case 'subquery':
        return bindSubquery(context, syntax, this.binder, this);
      default: {
        const timed = context.clock.bind(syntax, this.binder);
        if (!timed && syntax.kind === 'function') checkFunction(syntax);
        return timed;
      }
    }
  }
}

function checkFunction(call: SyntaxOf<'function' | 'operator'>): void {
  const { name, at } = call;
  if (isWindow(call)) {
    throw new Refusal(
      `${name.toUpperCase()} is an item of GROUP BY. Elsewhere write window_start or window_end.`,
      at,
    );
  }
  if (/^(tumble|hop|session)_(start|end)$/.test(name)) {
    throw unsupported(`the function ${name}()`, at, `Write ${preview(name.replace(/^[a-z]+/, 'window'))}.`);
  }
  if (!VOLATILE.test(name)) return;
  const hint = /date|time|now/.test(name)
    ? 'Compare a time with now() instead.'
    : 'Put the value in a source.';
  throw unsupported(`the volatile function ${name}()`, at, hint);
}
