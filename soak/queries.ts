import type { Entry, Event, Row } from './topics.js';

/** In milliseconds of event time, and so in rows. */
const WINDOW = 100;
const RETENTION = 1000;
/** A window view's rows depend on no more than so many of the latest events. */
export const WINDOW_REACH = RETENTION + WINDOW;

export interface Inputs {
  readonly accounts: ReadonlyMap<number, Entry>;
  readonly devices: ReadonlyMap<number, Entry>;
  /** The latest `WINDOW_REACH`. */
  readonly clicks: readonly Event[];
}

/** A view, and the same query in plain code. The two give their columns in the same order. */
export interface Query {
  /** What follows the name in CREATE VIEW. */
  readonly sql: string;
  answer(inputs: Inputs): Row[];
}

function groups<T>(rows: Iterable<T>, keyOf: (row: T) => string): T[][] {
  const found = new Map<string, T[]>();
  for (const row of rows) {
    const key = keyOf(row);
    if (!found.get(key)?.push(row)) found.set(key, [row]);
  }
  return [...found.values()];
}

const total = (rows: readonly { amount: number }[]): number =>
  rows.reduce((sum, { amount }) => sum + amount, 0);
const atLeast = (table: Inputs['accounts'], least: number): Entry[] =>
  [...table.values()].filter(({ amount }) => amount >= least);
const windowEnd = ({ at }: Event): number => at - (at % WINDOW) + WINDOW;

/** Each leaves out the rows whose amount is under `least`. */
export const QUERIES: Readonly<Record<string, (least: number) => Query>> = {
  aggregate: (least) => ({
    sql: `AS SELECT branch, lane, count(*) AS n, sum(amount) AS total, max(amount) AS most
      FROM accounts WHERE amount >= ${least} GROUP BY branch, lane`,
    answer: ({ accounts }) =>
      groups(atLeast(accounts, least), ({ branch, lane }) => `${branch} ${lane}`).map((rows) => ({
        branch: rows[0].branch,
        lane: rows[0].lane,
        n: rows.length,
        total: total(rows),
        most: Math.max(...rows.map(({ amount }) => amount)),
      })),
  }),
  join: (least) => ({
    sql: `AS SELECT d.id, a.lane, a.amount + d.amount AS amount, a.note
      FROM devices d JOIN accounts a ON a.id = d.ref WHERE d.amount >= ${least}`,
    answer: ({ accounts, devices }) =>
      atLeast(devices, least).flatMap(({ id, ref, amount }) => {
        const account = accounts.get(ref);
        return account
          ? [{ id, lane: account.lane, amount: account.amount + amount, note: account.note }]
          : [];
      }),
  }),
  top: (least) => ({
    sql: `AS SELECT id, lane, amount FROM devices WHERE amount >= ${least} ORDER BY amount DESC, id LIMIT 100`,
    answer: ({ devices }) =>
      atLeast(devices, least)
        .sort((a, b) => b.amount - a.amount || a.id - b.id)
        .slice(0, 100)
        .map(({ id, lane, amount }) => ({ id, lane, amount })),
  }),
  window: (least) => ({
    sql: `WITH (retention = '${RETENTION} ms') AS SELECT window_end, lane, count(*) AS n, sum(amount) AS total
      FROM clicks WHERE amount >= ${least} GROUP BY TUMBLE(at, INTERVAL '${WINDOW} milliseconds'), lane`,
    answer: ({ clicks }) =>
      groups(
        clicks.filter((row) => row.amount >= least && windowEnd(row) + RETENTION > clicks.at(-1)!.at),
        (row) => `${windowEnd(row)} ${row.lane}`,
      ).map((rows) => ({
        window_end: windowEnd(rows[0]),
        lane: rows[0].lane,
        n: rows.length,
        total: total(rows),
      })),
  }),
};

/** The views that last the whole run, by name. */
export const LASTING_VIEWS: ReadonlyMap<string, Query> = new Map(
  Object.entries(QUERIES).map(([kind, query]) => [`${kind}_view`, query(0)]),
);
