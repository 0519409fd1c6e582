// What an aggregate should give, worked out from scratch.
import { ORDERINGS } from '../../libs/sql/src/runtime.js';
import { add, divide } from '../../libs/sql/src/values/numeric.js';
import { identify, type Call, type Query, type Row } from './rig.js';

/** Any one of these is right. */
export class OneOf {
  constructor(readonly choices: unknown[]) {}
}

const UNIT = 2n ** 1074n;
const PLACES = 1100n;
const TENS = 10n ** PLACES;

function unitsOf(value: number): bigint {
  const [bits] = new BigUint64Array(Float64Array.of(Math.abs(value)).buffer);
  const [exponent, fraction] = [bits >> 52n, bits % 2n ** 52n];
  return BigInt(Math.sign(value)) * (exponent ? (fraction + 2n ** 52n) << (exponent - 1n) : fraction);
}

/** JavaScript's own parser does the rounding. The last digit stands for all that were cut. */
function nearest(top: bigint, bottom: bigint, narrow = (value: number) => value): number {
  const rest = (top * TENS) % bottom;
  const value = narrow(
    Number(
      `${top < 0n ? '-' : ''}${String((top * TENS) / bottom).replace('-', '')}${rest ? 1 : 0}e-${PLACES + 1n}`,
    ),
  );
  if (!Number.isFinite(value)) throw new RangeError();
  return value;
}

export function floatResult(name: string, type: string, values: number[]): number | null {
  const count = BigInt(values.length);
  if (count < (name.endsWith('samp') ? 2 : 1)) return null;
  const unbounded = values.filter((value) => !Number.isFinite(value));
  if (unbounded.length > 0) return name === 'sum' || name === 'avg' ? unbounded.reduce((a, b) => a + b) : NaN;
  const units = values.map(unitsOf);
  const sum = units.reduce((a, b) => a + b);
  if (name === 'sum') return nearest(sum, UNIT, type === 'real' ? Math.fround : undefined);
  if (name === 'avg') return nearest(sum, UNIT * count);
  const spread = units.reduce((total, each) => total + (each * count - sum) ** 2n, 0n);
  const variance = nearest(spread, (UNIT * count) ** 2n * (name.endsWith('samp') ? count - 1n : count));
  return name.startsWith('var') ? variance : Math.sqrt(variance);
}

function compare(type: string, a, b): number {
  const read = (value) => (type === 'json' ? { value: JSON.parse(value) } : value);
  return ORDERINGS[type]?.(read(a), read(b)) ?? Number(a > b) - Number(a < b);
}

function groupBy<T>(items: T[], keyOf: (item: T) => string): T[][] {
  const groups = new Map<string, T[]>();
  for (const item of items) groups.set(keyOf(item), [...(groups.get(keyOf(item)) ?? []), item]);
  return [...groups.values()];
}

const microseconds = (time: number) => Math.round(time * 1000);
const timeOf = (ticks: number) => Math.trunc(ticks / 1000) + (ticks % 1000) / 1000 + 0;

export class Model {
  /** The rows that were accepted, by id and time: one whose retraction came late stays. */
  private readonly rows = new Map<string, Row>();
  watermark = -Infinity;
  late = 0;

  constructor(private readonly query: Query) {}

  /** A change is a row, or the two of an update. */
  step(changes: Row[][], watermark: number, presumed: number): void {
    for (const change of changes) {
      const placed = change.filter((row) => !this.query.window || row.ts !== null);
      if (placed.some((row) => this.isLate(row))) this.late++;
      for (const row of placed.filter((row) => !this.isLate(row))) {
        if (row.retract) this.rows.delete(`${row.id} ${row.ts}`);
        else this.rows.set(`${row.id} ${row.ts}`, row);
      }
    }
    const lastEnd = Math.max(...this.groups().map(({ bounds }) => bounds[1] ?? -Infinity));
    this.watermark = Math.max(this.watermark, watermark, Math.min(presumed, lastEnd));
  }

  get firstOpenEnd(): number {
    return Math.min(...this.groups().flatMap(({ bounds: [, end] }) => (end > this.watermark ? end : [])));
  }

  result(): unknown[][] {
    const { groups = [], calls, window } = this.query;
    return this.groups().flatMap(({ rows, bounds }) => {
      if (window?.emit === 'close' && bounds[1] > this.watermark) return [];
      const keys = groups.map((name) => new OneOf(rows.map((row) => row[name])));
      try {
        return [[...keys, ...bounds, ...calls.map((call) => this.evaluate(call, rows))]];
      } catch (error) {
        if (error instanceof RangeError) return [];
        throw error;
      }
    });
  }

  private typeOf(name: string): string {
    return /^\w+/.exec(this.query.columns[name])![0];
  }

  private hops(time: number): number[][] {
    const [size, slide, ticks] = [this.query.window.size, this.query.window.slide, time].map(microseconds);
    const windows = [];
    for (let start = Math.floor(ticks / slide) * slide; start + size > ticks; start -= slide) {
      windows.unshift([timeOf(start), timeOf(start + size)]);
    }
    return windows;
  }

  private isLate({ ts }: Row): boolean {
    const { window } = this.query;
    return window?.kind === 'hop' ? this.hops(ts)[0][1] <= this.watermark : !!window && ts < this.watermark;
  }

  private groups(): { rows: Row[]; bounds: number[] }[] {
    const { groups = [], window } = this.query;
    const all = [...this.rows.values()];
    if (!window && groups.length === 0) return [{ rows: all, bounds: [] }];
    return groupBy(all, (row) => groups.map((name) => identify(this.typeOf(name), row[name])).join()).flatMap(
      (rows) => {
        if (!window) return [{ rows, bounds: [] }];
        if (window.kind === 'hop') {
          const placed = rows.flatMap((row) => this.hops(row.ts).map((bounds) => ({ row, bounds })));
          const windows = groupBy(placed, ({ bounds }) => bounds.join());
          return windows.map((each) => ({ rows: each.map(({ row }) => row), bounds: each[0].bounds }));
        }
        const sessions = [];
        for (const row of rows.sort((a, b) => a.ts - b.ts)) {
          if (!(row.ts < sessions.at(-1)?.bounds[1])) sessions.push({ rows: [], bounds: [row.ts] });
          sessions.at(-1).rows.push(row);
          sessions.at(-1).bounds[1] = timeOf(microseconds(row.ts + window.gap));
        }
        return sessions;
      },
    );
  }

  private sorted(rows: Row[], order: string[]): Row[] {
    return rows.toSorted((a, b) => this.compareRows(a, b, order));
  }

  private compareRows(a: Row, b: Row, order: string[]): number {
    for (const key of order) {
      const name = key.replace(/\W/g, '');
      const nulls = Number(a[name] === null) - Number(b[name] === null);
      if (nulls) return key.includes('^') ? -nulls : nulls;
      const sign = a[name] === null ? 0 : compare(this.typeOf(name), a[name], b[name]);
      if (sign) return key.includes('-') ? -sign : sign;
    }
    return 0;
  }

  private evaluate({ name, of, distinct, filter, order }: Call, all: Row[]): unknown {
    const rows = all.filter((row) => !filter || row[filter]);
    if (!of) return rows.length;
    if (order) {
      const best = this.sorted(rows, order).at(name === 'first_value' ? 0 : -1);
      return best
        ? new OneOf(rows.filter((row) => this.compareRows(row, best, order) === 0).map((row) => row[of]))
        : null;
    }
    const type = this.typeOf(of);
    const present = this.sorted(rows, [of]).flatMap((row) => (row[of] === null ? [] : [row[of]]));
    const classes = groupBy(present, (value) => identify(type, value));
    const values = distinct ? classes.map(([first]) => first) : present;
    if (name === 'count') return values.length;
    if (values.length === 0) return null;
    if (name === 'min' || name === 'max') return new OneOf(classes.at(name === 'min' ? 0 : -1)!);
    if (name.startsWith('bool'))
      return Number(name === 'bool_and' ? values.every(Boolean) : values.some(Boolean));
    if (type === 'real' || type === 'double') return floatResult(name, type, values);
    const sum = values.map(String).reduce(add);
    if (name === 'avg') return divide(sum, String(values.length));
    return type === 'int' || type === 'smallint' ? Number(sum) : sum;
  }
}
