import type { Random } from './random.js';
import { COLUMNS, ORIGIN, type Table } from './sources.js';

type Row = Record<string, unknown>;
export type Write = { source: string } & ({ push: Row[] } | { delete: Row[] } | { watermark: number });

const only = (row: Row, names: string[]) => Object.fromEntries(names.map((name) => [name, row[name]]));

/** Makes random commits. Any of them is valid in any state, so a failing run can be cut down. */
export class Commits {
  private readonly lastPushed = new Map<string, Row>();
  /** Event time. Rows fall on whole seconds round it, so they often lie just on a window's edge or a watermark. */
  private time = ORIGIN;

  constructor(
    private readonly random: Random,
    private readonly tables: Table[],
  ) {}

  next(transactions: boolean): Write[] {
    this.time += this.random.pick([0, 1000, 1000, 2000]);
    return transactions && this.random.chance(60)
      ? this.random.several(2, 5, () => this.write())
      : [this.write()];
  }

  private write(): Write {
    const { random } = this;
    const table = random.pick(this.tables);
    const source = table.name;
    const rows = (most: number) => random.several(1, most, () => this.row(table));
    const keys = (most: number) => random.several(1, most, () => only(this.freshRow(table), table.key));
    const markWeight = table.timed ? (table.delay === undefined ? 8 : 2) : 0;
    return random.weighted<Write>(
      [14, () => ({ source, push: rows(3) })],
      [table.key ? 5 : 1, () => ({ source, push: rows(table.key ? 20 : 8) })],
      [table.key ? 6 : 0, () => ({ source, delete: keys(4) })],
      [table.key ? 1 : 0, () => ({ source, delete: keys(60) })],
      [markWeight, () => ({ source, watermark: this.time + random.between(-4, 1) * 1000 })],
    );
  }

  private freshRow({ columns, timed }: Table): Row {
    const { random } = this;
    const row: Row = {};
    for (const name of columns) {
      const { spec, values } = COLUMNS[name];
      row[name] = spec.endsWith('?') && random.chance(20) ? null : random.pick(values);
    }
    if (timed)
      row.ts = this.time + (random.chance(20) ? random.between(-9, 0) : random.between(-1, 1)) * 1000;
    return row;
  }

  /** Often the row that its key had before, with a column or two changed, or none. */
  private row(table: Table): Row {
    const { random } = this;
    let row = this.freshRow(table);
    const id = JSON.stringify([table.name, only(row, table.key ?? [])]);
    if (this.lastPushed.has(id) && random.chance(table.key ? 50 : 15)) {
      const changed = random.several(0, 2, () => random.pick(Object.keys(row)));
      row = { ...this.lastPushed.get(id), ...only(row, changed) };
    }
    this.lastPushed.set(id, row);
    return row;
  }
}
