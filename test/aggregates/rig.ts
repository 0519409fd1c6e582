// Drives an aggregate operator with rows as objects, and checks the stream that it emits.
import { createAggregate } from '../../libs/views/src/aggregate/index.js';
import { keyFunction, layoutOf, placeFields } from '../../libs/sql/src/runtime.js';

export type Row = Record<string, unknown>;
export interface Call {
  name: string;
  of?: string;
  distinct?: boolean;
  filter?: string;
  /** A column, after `-` if it is descending and `^` if NULLs come first. */
  order?: string[];
}
export interface Query {
  /** Types by name, with `?` if nullable. The key is `id`, and windows go by `ts`. */
  columns: Record<string, string>;
  groups?: string[];
  calls: Call[];
  window?: Record<string, unknown>;
  appendOnly?: boolean;
}

export function seeded(seed: number) {
  let state = seed;
  const random = () => {
    let bits = (state = (state + 0x6d2b79f5) | 0);
    bits = Math.imul(bits ^ (bits >>> 15), bits | 1);
    bits ^= bits + Math.imul(bits ^ (bits >>> 7), bits | 61);
    return ((bits ^ (bits >>> 14)) >>> 0) / 2 ** 32;
  };
  const below = (limit: number) => Math.floor(random() * limit);
  return { random, below, pick: <T>(choices: readonly T[]) => choices[below(choices.length)] };
}

/** Text that tells every spelling apart. */
export function spell(value): string {
  if (Array.isArray(value)) return `(${value.map(spell).join(' | ')})`;
  if (value instanceof Uint8Array || value?.byteLength !== undefined) return `x${value.join('.')}`;
  if (value?.months !== undefined) return `${value.months} mons ${value.days} days ${value.microseconds} us`;
  return Object.is(value, -0) ? '-0' : typeof value === 'string' ? `'${value}'` : String(value);
}

/** Text that is the same for equal values. */
export function identify(type, value): string {
  if (value === null) return 'NULL';
  return `'${keyFunction(type)?.(type === 'json' ? { value: JSON.parse(value) } : value) ?? value}'`;
}

function resultType(name: string, type: string): string {
  if (name === 'count') return 'int53';
  if (!/^(sum|avg|var|stddev)/.test(name) || type === 'interval') return type;
  if (type === 'real' || type === 'double') return name === 'sum' ? type : 'double';
  return name === 'sum' && (type === 'int' || type === 'smallint') ? 'int53' : 'numeric';
}

function planOf({ columns, groups = [], calls, window, appendOnly = false }: Query) {
  const fields = placeFields(
    Object.entries(columns).map(([name, text]) => {
      const [, type, scale, nullable] = /^(\w+)(?:\(\d+,(\d+)\))?(\?)?$/.exec(text)!;
      return { name, type, nullable: !!nullable, scale: scale && Number(scale) };
    }),
  );
  const find = (name?: string) => name && fields.findIndex((field) => field.name === name);
  const bounds = window ? ['window_start', 'window_end'] : [];
  const node = {
    kind: 'aggregate',
    groups: groups.map(find),
    window: window && { column: find('ts'), progress: [], emit: 'update', ...window },
    calls: calls.map(({ name, of, distinct = false, filter, order = [] }) => ({
      ...{ name, argument: find(of), distinct, filter: find(filter) },
      order: order.map((key) => ({
        column: find(key.replace(/\W/g, '')),
        descending: key.includes('-'),
        nullsFirst: key.includes('^'),
      })),
    })),
    fields: placeFields([
      ...groups.map((name) => fields[find(name)]),
      ...bounds.map((name) => ({ name, type: 'timestamp', nullable: false })),
      ...calls.map(({ name, of }) => ({
        name,
        type: resultType(name, fields[find(of)]?.type),
        nullable: name !== 'count',
      })),
    ]),
  };
  return { node: node, input: { fields, appendOnly, key: [find('id')] } };
}

export class Rig {
  readonly node;
  readonly input;
  operator;
  /** The result by key, and the last step's changes. */
  readonly result = new Map<string, unknown[]>();
  changes: [sign: '+' | '-', ...cells: unknown[]][] = [];
  failures: string[] = [];
  late = 0;
  watermark = -Infinity;
  presumed = -Infinity;

  constructor(query: Query) {
    Object.assign(this, planOf(query));
    this.start();
  }

  get rows(): unknown[][] {
    return [...this.result.values()];
  }

  keyOf(cells: unknown[]): string {
    const { groups, window, fields } = this.node;
    const key = cells.slice(0, groups.length + (window ? 1 : 0));
    return key.map((cell, n) => identify(fields[n].type, cell)).join();
  }

  restore(): void {
    this.start(structuredClone(this.operator.save()));
  }

  /** A row with `retract` is a retraction. */
  step(...rows: Row[]) {
    const { fields } = this.input;
    const chunk = layoutOf(fields).allocate(rows.length);
    rows.forEach((row, at) => {
      // Only the DELETE bit may count.
      chunk[0][at] = (row.retract ? 2 : at % 2) | (at % 3 ? 0 : 4);
      for (const { name, type, lane, nullLane } of fields) {
        if (nullLane) chunk[nullLane][at] = Number(row[name] === null);
        chunk[lane][at] = row[name] ?? (!nullLane ? null : type === 'bigint' ? 0n : 0);
      }
    });
    this.changes = [];
    this.operator.push(0, chunk, 0, rows.length >> 1);
    this.operator.push(0, chunk, rows.length >> 1, rows.length);
    this.operator.finish();
    return this.changes;
  }

  private start(saved?: unknown): void {
    const context = {
      inputs: [this.input],
      time: {
        watermark: () => () => this.watermark,
        presumed: () => () => Math.max(this.watermark, this.presumed),
        whenPresumed: (_progress, time) => time + 1000,
      },
      emit: (chunk, start, end) => {
        for (let at = start; at < end; at++) this.take(chunk, at);
      },
      failed: (error) => {
        if (error.code !== 'EXPRESSION_FAILED') throw error;
        this.failures.push(error.message);
      },
      late: (changes) => (this.late += changes),
    };
    this.operator = createAggregate(this.node, context, saved);
  }

  private take(chunk, at: number): void {
    const cells = this.node.fields.map(({ lane, nullLane }) => {
      if (!nullLane || !chunk[nullLane][at]) return chunk[lane][at];
      if (Number(chunk[lane][at]) !== 0) throw new Error('A NULL has a value under it.');
      return null;
    });
    const key = this.keyOf(cells);
    const there = this.result.get(key);
    const sign = chunk[0][at] & 2 ? '-' : '+';
    if (sign === '+' ? there : spell(there) !== spell(cells)) {
      throw new Error(`${sign}${spell(cells)} came while the result had ${spell(there)}.`);
    }
    if (sign === '+') this.result.set(key, cells);
    else this.result.delete(key);
    this.changes.push([sign, ...cells]);
  }
}

export const retract = (row: Row): Row => ({ ...row, retract: true });
