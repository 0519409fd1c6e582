import type { Subscribed, WireColumn, WireSortKey } from '../../client/src/protocol.js';
import {
  bothFilters,
  type Engine,
  type Filter,
  type RemoteFilters,
  type Topic,
} from '../../core/src/index.js';
import { RingsideError, type Column } from '../../data/src/index.js';
import { clientFilter, equalityIn } from './client-filter.js';
import { digestOf, filterFacts } from './digest.js';
import type { CheckedGrant } from './grant.js';
import { Refusal } from './refusal.js';
import type { Wish } from './wish.js';

/** The part of a topic that one subscription sees: its grant, narrowed by its own filter. */
export interface Scope {
  readonly topic: Topic;
  readonly filters: RemoteFilters;
  readonly columns: readonly Column[];
  readonly order: Subscribed['order'];
  /** Equal for two scopes only if they have the same rows and columns of the same history. */
  readonly digest: string;
}

function grantedColumns(
  owner: string,
  { schema }: Topic,
  names: readonly string[] | undefined,
): readonly Column[] {
  const refuse = (reason: string): never => {
    throw new RingsideError('INVALID_OPTION', `${owner}: option "columns" ${reason}`, { option: 'columns' });
  };
  if (!names) return schema.columns;
  if (names.length === 0) refuse('is empty. To grant nothing, give false.');
  return [...new Set(names)].map(
    (name) =>
      schema.column(name) ?? refuse(`names the unknown column "${name}". ${schema.suggestColumn(name)}`),
  );
}

/** A client sorts for itself where it has the columns. Without those that only break ties, it breaks them its own way. */
function orderOf(
  { original: { order }, schema }: Topic,
  columns: readonly Column[],
  ordered = false,
): Scope['order'] {
  const keys: WireSortKey[] = [];
  for (const { column: index, descending, nullsFirst } of order?.keys ?? []) {
    const { name, type } = schema.stored[index];
    if (!columns.includes(schema.stored[index]) || type.name === 'json') break;
    keys.push({ column: name, descending, nullsFirst });
  }
  return ordered && keys.length < (order?.written ?? 0) ? 'server' : keys;
}

export function wireColumn({ name, type, nullable }: Column): WireColumn {
  return { name, type: type.name === 'int53' ? 'int' : type.name, nullable };
}

/** What is wrong with the wish is thrown as a `Refusal`, and what is wrong with the grant as any other error. */
export function scopeOf(
  { subscriptions }: Engine,
  owner: string,
  topic: Topic,
  grant: CheckedGrant,
  wish: Wish,
): Scope {
  const granter = `${owner}, its grant for "${topic.name}"`;
  const columns = grantedColumns(granter, topic, grant.columns);
  const allowed = subscriptions.filters.compile(granter, topic, grant);
  const where = wish.where && clientFilter(wish.where, columns);
  let wanted: Filter | undefined;
  try {
    wanted = subscriptions.filters.compile('The filter', topic, { where });
  } catch (error) {
    throw error instanceof RingsideError ? new Refusal('INVALID_FILTER', error.message) : error;
  }
  const names = columns.map(({ name }) => name);
  const equality = where && equalityIn(where);
  const indexed = subscriptions.filters.compile(owner, topic, { where: equality });
  const isIndexed = indexed !== undefined && indexed.program.equalities.length > 0;
  return {
    topic,
    filters: {
      whole: bothFilters(allowed, wanted),
      routed: bothFilters(allowed, isIndexed ? indexed : undefined),
      sieved: isIndexed && indexed.program === wanted?.program ? undefined : wanted,
    },
    columns,
    order: orderOf(topic, columns, wish.ordered),
    digest: digestOf([
      topic.name,
      topic.feed.changes.epoch,
      filterFacts(grant.where, allowed),
      filterFacts(where, wanted),
      names,
    ]),
  };
}
