// Queries over keyed sources, in which nearly every row replaces another.
import { map, orderByWithFractionalIndex } from '@tanstack/db-ivm';
import { innerJoin } from './inner-join.js';
import {
  COMMIT_ROWS,
  cycled,
  ints,
  scatteredIds,
  seeded,
  texts,
  type RowIn,
  type Workload,
} from './workload.js';

/** It takes `ROWS / COMMIT_ROWS` commits to fill a table. */
const ROWS = 20_000;
const LAPS = 10;

type Customers = { source: 'customers'; columns: { id: Int32Array; name: string[] } };
type Orders = { source: 'orders'; columns: Record<'id' | 'customer' | 'total', Int32Array> };

export const join: Workload<{ id: number; name: string; total: number }, Customers | Orders> = {
  sql: `
    CREATE SOURCE customers (id INT PRIMARY KEY, name TEXT NOT NULL);
    CREATE SOURCE orders (id INT PRIMARY KEY, customer INT NOT NULL, total INT NOT NULL);
    CREATE MATERIALIZED VIEW result AS SELECT o.id, c.name, o.total FROM orders o JOIN customers c ON o.customer = c.id`,
  keyed: true,
  commits(count) {
    const draw = seeded(4);
    const orders = cycled(count - 1, (LAPS * ROWS) / COMMIT_ROWS, (commit): Orders => {
      // A total always differs from the one that it replaces.
      const total = ints(() => draw(100) * 1000 + commit);
      return {
        source: 'orders',
        columns: { id: scatteredIds(commit, ROWS), customer: ints(() => draw(COMMIT_ROWS)), total },
      };
    });
    return [
      { source: 'customers', columns: { id: ints((n) => n), name: texts((n) => `Customer ${n}`) } },
      ...orders,
    ];
  },
  columns: ['id', 'name', 'total'],
  digest: (row) => row.id + row.name.length + row.total,
  byHand(emit) {
    const names = new Map<number, string>();
    const orders = new Map<number, { id: number; name: string; total: number }>();
    return ({ source, columns }) => {
      for (let n = 0; n < COMMIT_ROWS; n++) {
        const id = columns.id[n];
        if (source === 'customers') {
          names.set(id, columns.name[n]);
          continue;
        }
        const row = { id, name: names.get(columns.customer[n]) as string, total: columns.total[n] };
        const old = orders.get(id);
        orders.set(id, row);
        if (old) emit(old, -1);
        emit(row, 1);
      }
    };
  },
  dbIvm: (input) =>
    innerJoin(
      // A value that is an array is indexed by its first item, and so need not be hashed.
      input<RowIn<Orders>>('orders').pipe(
        map(({ id, customer, total }): [number, [number, number]] => [customer, [id, total]]),
      ),
      input<RowIn<Customers>>('customers').pipe(map(({ id, name }): [number, string] => [id, name])),
    ).pipe(map(([, [[id, total], name]]) => ({ id, name, total }))),
};

type Scores = { source: string; columns: Record<'id' | 'score', Int32Array> };
type Score = RowIn<Scores>;

const byRank = (a: Score, b: Score): number => b.score - a.score || a.id - b.id;

export const top10: Workload<Score, Scores> = {
  sql: `
    CREATE SOURCE scores (id INT PRIMARY KEY, score INT NOT NULL);
    CREATE MATERIALIZED VIEW result AS SELECT id, score FROM scores ORDER BY score DESC, id LIMIT 10`,
  keyed: true,
  commits(count) {
    const draw = seeded(5);
    return cycled(count, (LAPS * ROWS) / COMMIT_ROWS, (commit) => ({
      source: 'scores',
      columns: { id: scatteredIds(commit, ROWS), score: ints(() => draw(1_000_000)) },
    }));
  },
  digest: (row) => row.id + row.score,
  byHand(emit) {
    const scores = new Int32Array(ROWS).fill(-1);
    let top: Score[] = [];
    const offer = (id: number): void => {
      if (top.length === 10 && scores[id] < top[9].score) return;
      if (top.every((row) => row.id !== id))
        top = [...top, { id, score: scores[id] }].sort(byRank).slice(0, 10);
    };
    return ({ columns: { id, score } }) => {
      const shown = top;
      for (let n = 0; n < COMMIT_ROWS; n++) scores[id[n]] = score[n];
      // Only a change to one of the ten calls for a look at the whole table.
      top = shown.filter((row) => scores[row.id] === row.score);
      if (top.length === 10) for (let n = 0; n < COMMIT_ROWS; n++) offer(id[n]);
      else for (let each = 0; each < ROWS; each++) offer(each);
      for (const row of shown) if (!top.includes(row)) emit(row, -1);
      for (const row of top) if (!shown.includes(row)) emit(row, 1);
    };
  },
  dbIvm: (input) =>
    input<Score>('scores').pipe(
      map((row): [number, Score] => [row.id, row]),
      orderByWithFractionalIndex((row) => row, { comparator: byRank, limit: 10 }),
      map(([, [row]]) => row),
    ),
};
