import { Layout, type LaneType } from './chunk.js';
import type { ColumnType } from './column-types.js';
import { typeOfSpec, type ColumnDeclaration, type SchemaSpec } from './schema-spec.js';
import { suggest } from './suggest.js';

export interface Column {
  readonly name: string;
  readonly type: ColumnType;
  readonly nullable: boolean;
  readonly lane: number;
  /** The lane of NULL flags, or 0 if the column needs none. */
  readonly nullLane: number;
  /** Gives the value for a write that has none. */
  readonly fallback: (() => unknown) | undefined;
}

function fallbackOf({ default: given }: ColumnDeclaration, now: () => number): Column['fallback'] {
  if (given === 'now') return now;
  if (given === 'uuid') return () => crypto.randomUUID();
  return given && (() => given.value);
}

/** A topic's columns, and where they lie in a chunk. */
export class Schema {
  readonly name: string;
  /** Those that users see. */
  readonly columns: readonly Column[];
  /** Those and a view's hidden ones. */
  readonly stored: readonly Column[];
  readonly key: readonly Column[];
  readonly keyed: boolean;
  /** Chunks of rows: what is written, and what a table holds. */
  readonly rows: Layout;
  /** Chunks of changes: what a log holds. */
  readonly changes: Layout;
  /** How many lanes the columns take, and so how much further on an update's old row lies. */
  readonly width: number;
  private readonly byName: ReadonlyMap<string, Column>;

  /** `now` is the clock of `DEFAULT now()`. */
  constructor(
    readonly spec: SchemaSpec,
    now: () => number = Date.now,
  ) {
    const lanes: LaneType[] = ['uint8'];
    this.name = spec.name;
    this.stored = spec.columns.map((column) => {
      const { type, nullable } = typeOfSpec(column.type);
      const lane = lanes.push(type.lane) - 1;
      const nullLane = nullable && type.lane !== 'object' ? lanes.push('uint8') - 1 : 0;
      return { name: column.name, type, nullable, lane, nullLane, fallback: fallbackOf(column, now) };
    });
    this.columns = this.stored.slice(0, spec.visible);
    this.byName = new Map(this.columns.map((column) => [column.name, column]));
    this.key = spec.key?.map((index) => this.stored[index]) ?? [];
    this.keyed = spec.key !== undefined;
    this.width = lanes.length - 1;
    this.rows = new Layout(lanes);
    this.changes = this.keyed ? new Layout([...lanes, ...lanes.slice(1)]) : this.rows;
  }

  /** As `rows`, without the hidden columns. */
  get visibleRows(): Layout {
    const hidden = this.stored.at(this.columns.length);
    return hidden ? new Layout(this.rows.lanes.slice(0, hidden.lane)) : this.rows;
  }

  /** The visible columns, as text that is equal for equal ones. */
  get signature(): string {
    return JSON.stringify(
      this.spec.columns.slice(0, this.spec.visible).map(({ name, type }) => [name, type]),
    );
  }

  column(name: string): Column | undefined {
    return this.byName.get(name);
  }

  suggestColumn(name: string): string {
    return suggest(name, [...this.byName.keys()]);
  }
}
