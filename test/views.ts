import { boot } from './app.js';

export const PLACES = [
  ['inline', 0],
  ['on workers', 2],
] as const;

/** `+1,a`, `~1,b` or `-1,b`, from a change's type and its row's values. */
export function brief({ type, row }) {
  return (
    { insert: '+', update: '~', delete: '-', snapshot: '=' }[type] + Object.values(row).map(String).join()
  );
}

/** Adds short ways to write, to watch a view and to read its figures. */
export function withViews(made) {
  const { ringside, subs } = made;
  const named = (list, name) => list.find((each) => each.name === name);
  return {
    ...made,
    push: (source, rows) => ringside.source(source).push(rows),
    remove: (source, keys) => ringside.source(source).delete(keys),
    status: (view) => named(ringside.status().views, view),
    metrics: (view) => named(ringside.metrics().views, view),
    async rows(view) {
      await ringside.settled();
      return (await subs.snapshot(view)).rows;
    },
    /** Gives a function that gives the changes since its last call. */
    watch(view, options = {}) {
      const seen = [];
      subs.onChange(view, (change) => void seen.push(brief(change)), options);
      return async () => (await ringside.settled(), seen.splice(0));
    },
    explain: async (what) => (await ringside.execute(`EXPLAIN ${what}`)).map(({ plan }) => plan).join('\n'),
  };
}

export async function bootSql(sql, options = {}, metadata?) {
  return withViews(await boot({ sql, ...options }, metadata));
}

/** A connector that only hands its context to the test. */
export function lent(sources) {
  const connector = {
    sources,
    context: undefined,
    run(context) {
      connector.context = context;
      return new Promise((resolve) => context.signal.addEventListener('abort', resolve));
    },
  };
  return connector;
}
