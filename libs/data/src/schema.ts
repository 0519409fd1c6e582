import { Layout, type LaneType } from './chunk.js';
import { parseColumnType, TYPE_NAMES, type ColumnType } from './column-types.js';
import type { Columns, SourceDefinition } from './definition.js';
import { preview, RingsideError } from './errors.js';
import { MAX_COLUMNS } from './limits.js';
import { label, listOf, parseOptions, record } from './options.js';
import { suggest } from './suggest.js';

export interface Column {
  readonly name: string;
  readonly type: ColumnType;
  readonly nullable: boolean;
  readonly lane: number;
  /** The lane of NULL flags, or 0 if the column needs none. */
  readonly nullLane: number;
}

const RULES = { columns: record, key: listOf(label) };

export function isDefinition(value: unknown): value is SourceDefinition {
  return (value as Partial<SourceDefinition> | null | undefined)?.kind === 'source';
}

/** The name in a definition, or the name itself. */
export function topicName(topic: unknown, owner: string): string {
  if (typeof topic === 'string') return topic;
  if (isDefinition(topic)) return topic.name;
  const hint = topic === undefined ? ' A circular import can leave a definition undefined.' : '';
  throw new RingsideError(
    'UNKNOWN_TOPIC',
    `${owner}: a topic is a name or the result of defineSource(), not ${preview(topic)}.${hint}`,
  );
}

/** A checked definition, and where its columns lie in a chunk. */
export class Schema {
  readonly definition: SourceDefinition;
  readonly columns: readonly Column[];
  readonly key: readonly Column[];
  readonly keyed: boolean;
  /** Chunks of rows: what is written, and what a table holds. */
  readonly rows: Layout;
  /** Chunks of changes: what a log holds. */
  readonly changes: Layout;
  /** How many lanes the columns take, and so how much further on an update's old row lies. */
  readonly width: number;
  private readonly byName: ReadonlyMap<string, Column>;

  static of({ name, columns, key }: SourceDefinition): Schema {
    return new Schema(name, { columns, key });
  }

  constructor(
    readonly name: string,
    options: unknown,
  ) {
    if (typeof name !== 'string' || !/^[\w.-]{1,200}$/.test(name)) {
      throw new RingsideError(
        'INVALID_DEFINITION',
        `A topic's name is 1 to 200 letters, digits, "_", "." or "-", not ${preview(name)}.`,
      );
    }
    const { columns = {}, key = [] } = parseOptions(`Source "${name}"`, options, RULES, 'INVALID_DEFINITION');
    const specs = Object.entries(columns);
    if (specs.length === 0) this.refuse('it needs at least one column.');
    if (specs.length > MAX_COLUMNS) {
      throw new RingsideError('LIMIT_EXCEEDED', `Source "${name}": it may have at most 1,600 columns.`);
    }
    const lanes: LaneType[] = ['uint8'];
    this.columns = specs.map(([column, spec]) => this.place(column, spec, lanes));
    this.byName = new Map(this.columns.map((column) => [column.name, column]));
    this.key = key.map((column, index) => this.keyColumn(column, key.indexOf(column) < index));
    this.keyed = key.length > 0;
    this.width = lanes.length - 1;
    this.rows = new Layout(lanes);
    this.changes = this.keyed ? new Layout([...lanes, ...lanes.slice(1)]) : this.rows;
    this.definition = Object.freeze({
      kind: 'source',
      name,
      columns: Object.freeze({ ...columns }) as Columns,
      key: Object.freeze(key),
    });
  }

  column(name: string): Column | undefined {
    return this.byName.get(name);
  }

  suggestColumn(name: string): string {
    return suggest(name, [...this.byName.keys()]);
  }

  matches({ columns, key }: SourceDefinition): boolean {
    return JSON.stringify([columns, key]) === JSON.stringify([this.definition.columns, this.definition.key]);
  }

  private place(name: string, spec: unknown, lanes: LaneType[]): Column {
    const text = typeof spec === 'string' ? spec : '';
    const nullable = text.endsWith('?');
    const type = parseColumnType(nullable ? text.slice(0, -1) : text);
    if (!type) {
      const hint = text.startsWith('numeric(')
        ? 'numeric(p,s) needs 1 ≤ p ≤ 1000 and 0 ≤ s ≤ p.'
        : `The types are ${TYPE_NAMES.join(', ')}. ${suggest(text, TYPE_NAMES)}`;
      this.refuse(`column "${name}" has the unknown type ${preview(spec)}. ${hint}`);
    }
    const lane = lanes.push(type.lane) - 1;
    const nullLane = nullable && type.lane !== 'object' ? lanes.push('uint8') - 1 : 0;
    return { name, type, nullable, lane, nullLane };
  }

  private keyColumn(name: string, repeated: boolean): Column {
    const column = this.column(name);
    if (!column) this.refuse(`its key names the unknown column "${name}". ${this.suggestColumn(name)}`);
    if (repeated) this.refuse(`its key names column "${name}" twice.`);
    if (column.nullable) this.refuse(`key column "${name}" cannot be nullable.`);
    if (column.type.name === 'json') this.refuse(`key column "${name}" cannot be json.`);
    return column;
  }

  private refuse(reason: string): never {
    throw new RingsideError('INVALID_DEFINITION', `Source "${this.name}": ${reason}`, { source: this.name });
  }
}
