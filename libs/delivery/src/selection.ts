import type { Key, Run } from '../../data/src/index.js';
import type { Equality, Filter } from '../../sql/src/index.js';

/** The rows of a run that pass a filter, and those on which it failed. */
export interface Selection {
  readonly rows: readonly number[];
  readonly failures: number;
  readonly error: unknown;
}

type PageIndex = Map<Key, number | number[]>;

const NOTHING: Selection = { rows: [], failures: 0, error: undefined };
/** Indexing a page costs about as much as scanning it so many times. */
const CROWD = 8;
const MIN_SHARED_ROWS = 64;

function select({ program, args }: Filter, run: Run, candidates?: readonly number[]): Selection {
  const { chunk, start, end } = run;
  const rows: number[] = [];
  let failures = 0;
  let error: unknown;
  const test = (at: number): void => {
    try {
      if (program.test(chunk, at, args)) rows.push(at);
    } catch (thrown) {
      if (failures++ === 0) error = thrown;
    }
  };
  if (candidates) candidates.forEach(test);
  else for (let at = start; (at = program.find(chunk, at, end, args)) < end; at++) test(at);
  return rows.length + failures > 0 ? { rows, failures, error } : NOTHING;
}

function indexPage({ keyAt }: Equality, { chunk, start, end }: Run): PageIndex {
  const index: PageIndex = new Map();
  for (let at = start; at < end; at++) {
    const key = keyAt(chunk, at);
    if (key === null) continue;
    const rows = index.get(key);
    if (rows === undefined) index.set(key, at);
    else if (typeof rows === 'number') index.set(key, [rows, at]);
    else rows.push(at);
  }
  return index;
}

/**
 * Filters snapshots, and lets those that are read at one time share the work: a page is scanned once for each
 * filter, or indexed once for all that compare one column. Only they hold it, so it goes when they have ended.
 */
export class Selector {
  /** For each column and each filter, how many snapshots have asked for it, and its result on each page. */
  private readonly shares = new WeakMap<
    object,
    { users: number; readonly pages: WeakMap<object, unknown> }
  >();

  /** A table's page is the same in every snapshot that has it, where a log's chunk grows. */
  constructor(private readonly keyed: boolean) {}

  /** Gives one snapshot its way to filter a run. */
  join(filter: Filter): (run: Run) => Selection {
    const equality = filter.equality ?? filter.program.equalities.at(0);
    const keys = equality?.keysOf(filter.args) ?? [];
    const indexed = equality !== undefined && keys.length <= MIN_SHARED_ROWS;
    const subject = indexed ? equality.column : filter;
    const share = this.shares.get(subject) ?? { users: 0, pages: new WeakMap() };
    this.shares.set(subject, share);
    share.users++;
    return (run) => {
      const shared = share.users >= (indexed ? CROWD : 2) && run.end - run.start >= MIN_SHARED_ROWS;
      if (!shared) return select(filter, run);
      const page = this.keyed ? run.chunk : run;
      let result = share.pages.get(page);
      if (!result) share.pages.set(page, (result = indexed ? indexPage(equality, run) : select(filter, run)));
      if (!indexed) return result as Selection;
      const index = result as PageIndex;
      if (!keys.some((key) => index.has(key))) return NOTHING;
      return select(
        filter,
        run,
        keys.flatMap((key) => index.get(key) ?? []).sort((a, b) => a - b),
      );
    };
  }
}
