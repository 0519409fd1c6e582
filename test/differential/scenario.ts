import { Commits, type Write } from './commits.js';
import { forRingside } from './dialect.js';
import { Queries } from './queries.js';
import { Random } from './random.js';
import { relationOf, type Query } from './relations.js';
import { TABLES, type Table } from './sources.js';

/** `clock` is inline too, under the testing module, which runs no connector and so has no transactions. */
export const MODES = ['inline', 'workers', 'clock'] as const;
export type Mode = (typeof MODES)[number];

export interface View extends Query {
  name: string;
  /** The sources and views that it names. */
  reads: string[];
  options: { retention?: number; bootstrap?: boolean };
}

export type Step =
  | { kind: 'commit'; writes: Write[]; settle: boolean }
  | { kind: 'advance'; by: number }
  | { kind: 'create'; view: View }
  | { kind: 'drop'; name: string }
  | { kind: 'relocate' };

export interface Scenario {
  seed: number;
  mode: Mode;
  /** Those that the app starts with. */
  views: View[];
  steps: Step[];
}

const FIRST_VIEWS = 8;
const STEPS = 40;
/** Longer queries add little but time, and are hard to read when they fail. */
const MAX_SQL = 1200;

function anyView(
  random: Random,
  name: string,
  mode: Mode,
  tables: Table[],
  older: View[],
  running: boolean,
): View {
  const bootstrap = !running || random.chance(75);
  // A new view sees only the later rows of an append-only view, and only the planner knows which views those are.
  const readable = older.filter(
    (view) => bootstrap && !view.options.retention && !(running && view.mayAppendOnly),
  );
  const views = readable.map((view) => relationOf(view, view.name));
  const queries = new Queries(random, { tables, views, bootstrap, clock: mode === 'clock' });
  const options: View['options'] = bootstrap ? {} : { bootstrap };
  const timed = tables.filter((table) => table.timed);
  const closing = () => {
    const table = random.pick(timed);
    const closedBy = random.chance(70) && !(running && table.key) ? table.name : undefined;
    if (closedBy && random.chance(60)) return queries.windows(table, { closedBy });
    const seconds = random.between(2, 9);
    options.retention = seconds * 1000;
    return queries.windows(table, { closedBy, retention: { source: table.name, seconds } });
  };
  const query = random.weighted(
    [20, () => queries.any(random.pick([0, 0, 1, 1, 2]))],
    [timed.length > 0 ? 6 : 0, closing],
    [1, () => queries.failing()],
  );
  const sql = forRingside(query.sql);
  if (sql.length > MAX_SQL) return anyView(random, name, mode, tables, older, running);
  const words = sql.split(/\W+/);
  const reads = [...tables, ...older].map((topic) => topic.name).filter((topic) => words.includes(topic));
  return { ...query, name, reads, options };
}

/** The views that are left once one is dropped with all that depend on it. */
export function without<T extends { name: string; reads: string[] }>(views: T[], name: string): T[] {
  const gone = [name];
  for (const view of views) if (view.reads.some((input) => gone.includes(input))) gone.push(view.name);
  return views.filter((view) => !gone.includes(view.name));
}

export function generate(seed: number, mode: Mode): Scenario {
  const random = new Random(seed * MODES.length + MODES.indexOf(mode));
  // A few sources at a time, so that each gets enough commits.
  const some = (timed: boolean) => random.shuffled(TABLES.filter((table) => !!table.timed === timed));
  const timedCount = random.pick([0, 1, 1, 2]);
  const tables = [...some(false).slice(0, timedCount === 2 ? 1 : 2), ...some(true).slice(0, timedCount)];
  const commits = new Commits(random, tables);
  let live: View[] = [];
  let made = 0;
  const add = (running: boolean) => {
    live = [...live, anyView(random, `v${made++}`, mode, tables, live, running)];
    return live.at(-1);
  };
  const drop = (): Step => {
    const { name } = random.pick(live);
    live = without(live, name);
    return { kind: 'drop', name };
  };
  const commit = (settle: boolean): Step => ({
    kind: 'commit',
    writes: commits.next(mode !== 'clock'),
    settle,
  });
  const views = Array.from({ length: FIRST_VIEWS }, () => add(false));
  const steps: Step[] = [];
  while (steps.length < STEPS) {
    const next = random.weighted<Step[]>(
      [28, () => [commit(true)]],
      [3, () => random.several(2, 5, () => commit(false))],
      [5, () => [{ kind: 'relocate' }]],
      [3, () => [{ kind: 'create', view: add(true) }]],
      [live.length > FIRST_VIEWS ? 2 : 0, () => [drop()]],
      [
        mode === 'clock' ? 12 : 0,
        () => [{ kind: 'advance', by: random.pick([1, 999, 1000, 1000, 2000, 5000]) }],
      ],
    );
    steps.push(...next);
  }
  return { seed, mode, views, steps: [...steps, commit(true)] };
}
