import type {
  Columns,
  JsonColumn,
  SourceDefinition,
  TopicDefinition,
  ViewDefinition,
  ViewOptions,
  WatermarkOptions,
} from './definition.js';
import { preview, RingsideError } from './errors.js';
import { flag, label, oneOf, parseOptions, record, span } from './options.js';
import { checkColumns, checkTopicName, sourceSpec } from './schema-spec.js';

/** What a view takes beside its query, in `defineView` and in `WITH (...)`. */
export const VIEW_RULES = {
  retention: span,
  bootstrap: flag,
  backpressure: oneOf('block', 'drop', 'detach'),
};

/** Declares a source. With a `key` it is a table; without one it is an append-only stream. */
export function defineSource<
  const C extends Columns,
  const Key extends keyof C & string = never,
  const Name extends string = string,
>(
  name: Name,
  schema: {
    readonly columns: C;
    readonly key?: readonly Key[];
    readonly watermark?: WatermarkOptions<NoInfer<keyof C & string>>;
  },
): SourceDefinition<C, NoInfer<Key>, Name> {
  const { watermark } = sourceSpec(name, schema);
  return Object.freeze({
    kind: 'source',
    name,
    columns: Object.freeze({ ...schema.columns }),
    key: Object.freeze([...(schema.key ?? [])]),
    ...(watermark && { watermark }),
  });
}

/** Declares a view: a query whose result is kept current. Its SQL is checked when the app boots. */
export function defineView<const C extends Columns = Columns, const Name extends string = string>(
  name: Name,
  options: ViewOptions<C>,
): ViewDefinition<C, Name> {
  checkTopicName(name);
  const owner = `View "${name}"`;
  const refuse = (reason: string): never => {
    throw new RingsideError('INVALID_DEFINITION', `${owner}: ${reason}`, { view: name });
  };
  const given = parseOptions(
    owner,
    options,
    { ...VIEW_RULES, sql: label, columns: record },
    'INVALID_DEFINITION',
  );
  const { sql = refuse('it needs `sql`, a SELECT.'), columns } = given;
  if (columns) checkColumns(columns, refuse);
  return Object.freeze({
    ...given,
    kind: 'view',
    name,
    sql,
    columns: columns && Object.freeze({ ...columns } as C),
  });
}

/** A JSON column whose values have type `T`. The type is not checked at run time. */
export function json<T>(options?: { readonly nullable?: false }): JsonColumn<T>;
export function json<T>(options: { readonly nullable: true }): JsonColumn<T, 'json?'>;
export function json(options?: { readonly nullable?: boolean }): string {
  return parseOptions('json()', options, { nullable: flag }, 'INVALID_DEFINITION').nullable
    ? 'json?'
    : 'json';
}

export function isDefinition(value: unknown): value is TopicDefinition {
  const kind = (value as Partial<TopicDefinition> | null | undefined)?.kind;
  return kind === 'source' || kind === 'view';
}

/** The name in a definition, or the name itself. */
export function topicName(topic: unknown, owner: string): string {
  if (typeof topic === 'string') return topic;
  if (isDefinition(topic)) return topic.name;
  const hint = topic === undefined ? ' A circular import can leave a definition undefined.' : '';
  throw new RingsideError(
    'UNKNOWN_TOPIC',
    `${owner}: a topic is a name or the result of defineSource() or defineView(), not ${preview(topic)}.${hint}`,
  );
}
