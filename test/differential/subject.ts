import { defineSource, defineView } from 'nestjs-ringside';
import { boot, until } from '../app.js';
import { bootTesting } from '../styles.js';
import type { Write } from './commits.js';
import { forRingside } from './dialect.js';
import type { Scenario, View } from './scenario.js';
import { ORIGIN, specsOf, TABLES } from './sources.js';

const LONGEST_ADVANCE = 24 * 86_400_000;

export const sources = TABLES.map((table) =>
  defineSource(table.name, {
    columns: Object.fromEntries(specsOf(table)),
    key: table.key,
    watermark: table.delay === undefined ? undefined : { column: 'ts', delay: table.delay },
  }),
);

export function createStatement({ name, sql, options }: View): string {
  const settings = [];
  if (options.retention) settings.push(`retention = '${options.retention / 1000} seconds'`);
  if (options.bootstrap === false) settings.push('bootstrap = false');
  const withClause = settings.length > 0 ? ` WITH (${settings.join(', ')})` : '';
  return `CREATE MATERIALIZED VIEW ${name}${withClause} AS ${forRingside(sql)}`;
}

function callOf(write: Write): [method: string, argument: unknown] {
  if ('push' in write) return ['push', write.push];
  return 'delete' in write ? ['delete', write.delete] : ['advanceWatermark', write.watermark];
}

/** Gives a function that makes one commit of some writes. `transaction` is a connector's. */
export function writerOf(ringside, transaction) {
  return (writes: Write[]): Promise<void> => {
    const calls = writes.map((write) => [write.source, ...callOf(write)] as const);
    if (calls.length > 1)
      return transaction((tx) => calls.forEach(([to, method, value]) => tx[method](to, value)));
    const [[to, method, value]] = calls;
    return ringside.source(to)[method](value);
  };
}

/** Starts the app that is under test. */
export async function start({ mode, views }: Scenario) {
  const definitions = views.map(({ name, sql, options }) =>
    defineView(name, { sql: forRingside(sql), ...options }),
  );
  // Backwards, since views can be declared in any order.
  const options = { sources, views: definitions.reverse() };
  let transaction;
  const connector = {
    sources,
    run(context) {
      transaction = context.transaction;
      return new Promise((resolve) => context.signal.addEventListener('abort', resolve));
    },
  };
  const made =
    mode === 'clock'
      ? await bootTesting(options)
      : await boot({ ...options, connectors: [connector], workers: mode === 'workers' ? 2 : 0 });
  const { ringside, subs, clock } = made;
  const app = made.app ?? made.module;
  if (!clock) await until(() => transaction);
  while (clock && clock.now() < ORIGIN) await clock.advance(Math.min(ORIGIN - clock.now(), LONGEST_ADVANCE));
  return {
    ringside,
    subs,
    clock,
    close: () => app.close(),
    relocate: () => app.get(Symbol.for('ringside.engine')).views.relocate(),
    commit: writerOf(ringside, transaction),
  };
}
