import type { Transaction } from '../../../core/src/public.js';
import { mayRead } from './filters.js';
import { lookUp, type LargeValues } from './large-values.js';
import type { Mapping } from './mapping.js';
import { OutOfStep } from './out-of-step.js';
import { PendingWrites } from './pending-writes.js';
import type { Relation } from './pgoutput.js';
import { compileBuilder, passes, type Cells, type Matcher, type RowBuilder } from './rows.js';
import type { Session } from './session.js';

/** Postgres moves values out of line only from a row of about 2 kB, the largest first, so a shorter one seldom is. */
const LARGE = 256;
/** Stand in for values that a filter does not read. */
const BLANKS: Partial<Record<string, string>> = { text: '', bytes: '\\x', json: '{}' };

export interface MirrorServices {
  readonly session: Session;
  readonly cache: LargeValues;
  readonly warn: (message: string) => void;
}

/** Turns the changes of a table into the writes of one source. */
export class Mirror {
  readonly source: string;
  readonly writes: PendingWrites;
  /** The index of each column's cell. It starts as the copy has them. */
  places: readonly number[];
  private buildRow: RowBuilder;
  private buildKey: RowBuilder;
  /** Counts truncations, each of which orphans the source's entries in the cache. */
  private era = 0;
  private caches = false;
  private hasFetched = false;

  constructor(
    readonly mapping: Mapping,
    readonly matches: Matcher | undefined,
    private readonly services: MirrorServices,
  ) {
    this.source = mapping.wanted.source;
    this.writes = new PendingWrites(mapping);
    this.places = [...mapping.columns.keys()];
    this.buildRow = compileBuilder(mapping, this.places);
    this.buildKey = compileBuilder(mapping, this.places, mapping.key);
  }

  /** Other columns may have come or gone. */
  bind({ columns }: Relation): void {
    const { mapping } = this;
    const places = mapping.columns.map(({ theirs }) => {
      const place = columns.findIndex(({ name, typeId }) => name === theirs.name && typeId === theirs.typeId);
      if (place < 0)
        throw new OutOfStep(`Column "${theirs.name}" of ${mapping.sql} has been altered.`, [this.source]);
      return place;
    });
    if (places.every((place, n) => place === this.places[n])) return;
    this.places = places;
    this.buildRow = compileBuilder(mapping, places);
    this.buildKey = compileBuilder(mapping, places, mapping.key);
  }

  insert(transaction: Transaction, cells: Cells): void {
    const row = this.buildRow(cells);
    this.remember(cells);
    if (passes(this.mapping, this.matches, row)) this.writes.push(transaction, row);
  }

  /** Gives a promise if it has to ask the database for a value. No other change may be applied until that resolves. */
  update(
    transaction: Transaction,
    given: Cells,
    old: Cells | undefined,
    xid: number,
  ): Promise<void> | undefined {
    const { places, mapping } = this;
    let cells = given;
    let missing: number[] | undefined;
    if (places.some((place) => given[place] === undefined)) {
      // An old row has NULL for what is not in the replica identity, and a value that is out of line is never NULL.
      cells = given.map((cell, place) => (cell === undefined ? (old?.[place] ?? undefined) : cell));
      missing = this.recall(cells, old ?? cells);
    }
    if (old && mapping.key.some((n) => old[places[n]] !== cells[places[n]])) this.delete(transaction, old);
    if (!missing) this.replace(transaction, cells);
    else if (this.isFilteredOut(cells, missing)) this.delete(transaction, cells);
    else return this.fetch(cells, missing, xid).then(() => this.replace(transaction, cells));
    return undefined;
  }

  delete(transaction: Transaction, old: Cells): void {
    if (this.mapping.key.some((n) => typeof old[this.places[n]] !== 'string'))
      throw new OutOfStep(`The replica identity of ${this.mapping.sql} has been altered.`, [this.source]);
    if (this.caches) this.services.cache.delete(this.cacheKey(old));
    this.writes.delete(transaction, this.buildKey(old));
  }

  truncate(transaction: Transaction): void {
    this.era++;
    this.writes.clear(transaction);
  }

  /** Keeps the row's large values in place of any that it had. */
  remember(cells: Cells): void {
    const { places } = this;
    let values: (string | undefined)[] | undefined;
    for (let n = 0; n < places.length; n++) {
      const cell = cells[places[n]];
      if (typeof cell === 'string' && cell.length >= LARGE) (values ??= [])[n] = cell;
    }
    // With a full identity the stream has the old row.
    if (values && this.mapping.table.members[0].identity !== 'full') {
      this.caches = true;
      this.services.cache.set(this.cacheKey(cells), values);
    } else if (this.caches) this.services.cache.delete(this.cacheKey(cells));
  }

  private replace(transaction: Transaction, cells: Cells): void {
    const row = this.buildRow(cells);
    this.remember(cells);
    if (passes(this.mapping, this.matches, row)) this.writes.push(transaction, row);
    else this.writes.delete(transaction, this.buildKey(cells));
  }

  /** Fills in what the cache has under the key of `before`, and gives the columns that are still missing, if any. */
  private recall(cells: Cells, before: Cells): number[] | undefined {
    const key = this.cacheKey(before);
    // A value that was read from the table may be that of the next row to have the key, so it must not move to another.
    const values = this.hasFetched && key !== this.cacheKey(cells) ? undefined : this.services.cache.get(key);
    const missing = [...this.places.keys()].filter((n) => {
      const place = this.places[n];
      if (cells[place] === undefined) cells[place] = values?.[n];
      return cells[place] === undefined;
    });
    return missing.length > 0 ? missing : undefined;
  }

  private isFilteredOut(cells: Cells, missing: readonly number[]): boolean {
    const { mapping, matches, places } = this;
    if (!matches) return false;
    const filled = [...cells];
    for (const n of missing) {
      const { name, type } = mapping.columns[n];
      if ((filled[places[n]] = BLANKS[type]) === undefined || mayRead(mapping, name)) return false;
    }
    return !passes(mapping, matches, this.buildRow(filled));
  }

  private async fetch(cells: Cells, missing: readonly number[], xid: number): Promise<void> {
    const { mapping, places, services } = this;
    const advice = `To have it in the stream, run: ALTER TABLE ${mapping.sql} REPLICA IDENTITY FULL;`;
    const value = `An update of ${mapping.sql} came without the large value of "${mapping.columns[missing[0]].theirs.name}"`;
    const key = mapping.key.map((n) => cells[places[n]]);
    const values = await lookUp(services.session, mapping, key, missing, xid);
    // What was out of line was not NULL, so either way a later transaction has taken it.
    if (!values || values.includes(null))
      throw new OutOfStep(`${value}, which is gone since. ${advice}`, [this.source]);
    if (!this.hasFetched) services.warn(`${value}, so it was read from the table. ${advice}`);
    this.hasFetched = true;
    for (const [at, n] of missing.entries()) cells[places[n]] = values[at];
  }

  /** Postgres's text has no NUL in it. */
  private cacheKey(cells: Cells): string {
    const { wanted, key } = this.mapping;
    return key.reduce((text, n) => `${text}\0${cells[this.places[n]]}`, `${wanted.source}\0${this.era}`);
  }
}
