import { isDeepStrictEqual } from 'node:util';
import { Checksum, type Digest } from './checks/checksum.js';
import { WINDOW_REACH, type Query } from './queries.js';
import type { Entry, Row } from './topics.js';
import { EVENTS_PER_STEP, range, type TableStep, type Workload } from './workload.js';

/** What a topic must hold at a quiet point. A stream has only its sequence. */
export interface Expected {
  readonly sequence: number;
  readonly whole?: Digest;
  readonly lanes?: readonly Digest[];
}

export type Expectations = Readonly<Record<string, Expected>>;

class Table {
  readonly rows = new Map<number, Entry>();
  changes = 0;

  apply({ rows, gone }: TableStep): void {
    for (const { id } of gone) if (this.rows.delete(id)) this.changes++;
    for (const row of rows) {
      if (!isDeepStrictEqual(this.rows.get(row.id), row)) this.changes++;
      this.rows.set(row.id, row);
    }
  }
}

/** Works out every topic's rows from the workload, with none of Ringside's code. */
export class Model {
  private readonly accounts = new Table();
  private readonly devices = new Table();
  private steps = 0;

  constructor(private readonly workload: Workload) {}

  /** How many changes a view takes to reach its rows is its own affair, so `sequenceOf` supplies that. */
  after(
    steps: number,
    views: ReadonlyMap<string, Query>,
    sequenceOf: (view: string) => number,
  ): Expectations {
    const { workload, accounts, devices } = this;
    while (this.steps < steps) {
      accounts.apply(workload.step('accounts', ++this.steps));
      devices.apply(workload.step('devices', this.steps));
    }
    const events = steps * EVENTS_PER_STEP;
    const clicks = range(WINDOW_REACH, events - WINDOW_REACH + 1).map((n) => workload.event(n));
    const expected: Record<string, Expected> = {
      clicks: { sequence: events },
      readings: { sequence: events },
      accounts: this.digest(accounts.changes, accounts.rows.values()),
      devices: this.digest(devices.changes, devices.rows.values()),
    };
    const inputs = { accounts: accounts.rows, devices: devices.rows, clicks };
    for (const [name, query] of views) expected[name] = this.digest(sequenceOf(name), query.answer(inputs));
    return expected;
  }

  private digest(sequence: number, rows: Iterable<Row>): Expected {
    const whole = new Checksum();
    const lanes = range(this.workload.lanes).map(() => new Checksum());
    for (const row of rows) {
      whole.add(row);
      lanes[row.lane as number].add(row);
    }
    return { sequence, whole, lanes };
  }
}
