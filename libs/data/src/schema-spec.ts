import { parseColumnType, TYPE_NAMES, type ColumnType } from './column-types.js';
import { preview, RingsideError } from './errors.js';
import { MAX_COLUMNS } from './limits.js';
import { label, listOf, nested, parseOptions, period, record, span } from './options.js';
import { suggest } from './suggest.js';

export type TopicKind = 'source' | 'view' | 'sink';

/** What stands in for a value that a write leaves out. */
export type Default = { readonly value: unknown } | 'now' | 'uuid';

export interface ColumnDeclaration {
  readonly name: string;
  /** As in `defineSource`, with `?` if it is nullable. */
  readonly type: string;
  readonly default?: Default;
}

/** Milliseconds. */
export interface WatermarkSpec {
  readonly column: string;
  readonly delay: number;
  readonly idleTimeout?: number;
}

/** A topic's schema as plain data, which can be sent to another thread. */
export interface SchemaSpec {
  readonly kind: TopicKind;
  readonly name: string;
  readonly columns: readonly ColumnDeclaration[];
  /** How many of the columns users see. A view stores others after them, for its key and its order. */
  readonly visible: number;
  /** Indexes of columns. `undefined` if it is append-only, and empty for a view of one row. */
  readonly key: readonly number[] | undefined;
  readonly watermark?: WatermarkSpec;
}

const SOURCE_RULES = {
  columns: record,
  key: listOf(label),
  watermark: nested({ column: label, delay: span, idleTimeout: period }),
};

export function checkTopicName(name: unknown): asserts name is string {
  if (typeof name === 'string' && /^[\w.-]{1,200}$/.test(name)) return;
  throw new RingsideError(
    'INVALID_DEFINITION',
    `A topic's name is 1 to 200 letters, digits, "_", "." or "-", not ${preview(name)}.`,
  );
}

export function typeOfSpec(spec: string): { type: ColumnType; nullable: boolean } {
  return { type: parseColumnType(spec.replace(/\?$/, '')) as ColumnType, nullable: spec.endsWith('?') };
}

/** Checks the `columns` that a user gave. */
export function checkColumns(columns: object, refuse: (reason: string) => never): ColumnDeclaration[] {
  return Object.entries(columns).map(([name, spec]: [string, unknown]) => {
    const text = typeof spec === 'string' ? spec : '';
    const type = parseColumnType(text.replace(/\?$/, ''));
    if (type && TYPE_NAMES.includes(type.name)) return { name, type: text };
    const hint = text.startsWith('numeric(')
      ? 'numeric(p,s) needs 1 ≤ p ≤ 1000 and 0 ≤ s ≤ p.'
      : `The types are ${TYPE_NAMES.join(', ')}. ${suggest(text, TYPE_NAMES)}`;
    return refuse(`column "${name}" has the unknown type ${preview(spec)}. ${hint}`);
  });
}

/** Checks what `defineSource` was given. */
export function sourceSpec(name: unknown, options: unknown): SchemaSpec {
  checkTopicName(name);
  const refuse = (reason: string): never => {
    throw new RingsideError('INVALID_DEFINITION', `Source "${name}": ${reason}`, { source: name });
  };
  const given = parseOptions(`Source "${name}"`, options, SOURCE_RULES, 'INVALID_DEFINITION');
  const names = Object.keys(given.columns ?? {});
  if (names.length === 0) refuse('it needs at least one column.');
  if (names.length > MAX_COLUMNS)
    throw new RingsideError('LIMIT_EXCEEDED', `Source "${name}": it may have at most 1,600 columns.`);
  const columns = checkColumns(given.columns as object, refuse);
  const indexOf = (column: string, part: string): number =>
    names.includes(column)
      ? names.indexOf(column)
      : refuse(`its ${part} names the unknown column "${column}". ${suggest(column, names)}`);

  const key = (given.key ?? []).map((column, n, all) => {
    const index = indexOf(column, 'key');
    const { type, nullable } = typeOfSpec(columns[index].type);
    if (all.indexOf(column) < n) refuse(`its key names column "${column}" twice.`);
    if (nullable) refuse(`key column "${column}" cannot be nullable.`);
    if (type.name === 'json') refuse(`key column "${column}" cannot be json.`);
    return index;
  });
  const spec = {
    kind: 'source',
    name,
    columns,
    visible: names.length,
    key: key[0] >= 0 ? key : undefined,
  } as const;
  if (!given.watermark) return spec;
  const { column = refuse('its watermark needs a `column`.'), delay = 0, idleTimeout } = given.watermark;
  const { type } = typeOfSpec(columns[indexOf(column, 'watermark')].type);
  if (type.name !== 'timestamp')
    refuse(`watermark column "${column}" must be a timestamp, not ${type.name}.`);
  return { ...spec, watermark: Object.freeze({ column, delay, ...(idleTimeout ? { idleTimeout } : {}) }) };
}
