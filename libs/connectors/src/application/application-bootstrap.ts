import { performance } from 'node:perf_hooks';
import type { BootstrapContext, BootstrapProvider } from '../../../core/src/public.js';
import {
  countingFrom,
  parseOptions,
  preview,
  RingsideError,
  type InputOf,
  type SourceRef,
} from '../../../data/src/index.js';
import { callOfOne, FEEDER_RULES, type FeederOptions } from '../../../core/src/connectors/feeder-options.js';

const BATCH_ROWS = 1024;
/** Milliseconds for which rows that trickle in are collected, so that progress shows. */
const BATCH_AGE = 250;

type Rows<Row> = Iterable<Row | readonly Row[]> | AsyncIterable<Row | readonly Row[]>;

function assertRows(owner: string, given: unknown): asserts given is Rows<object> {
  if (typeof given === 'object' && given && (Symbol.iterator in given || Symbol.asyncIterator in given))
    return;
  const message = `${owner}: its function must give an array or an iterable of rows, not ${preview(given)}.`;
  throw new RingsideError('BOOTSTRAP_FAILED', message, { restart: 'no' });
}

async function loadAll(source: SourceRef, rows: Rows<object>, { load }: BootstrapContext): Promise<void> {
  let batch: object[] = [];
  let loaded = 0;
  let flushedAt = performance.now();
  async function flush(): Promise<void> {
    // The source counts rows within one batch, and the user within all that the function gave.
    await load(source, batch).catch((error: unknown) =>
      countingFrom(loaded, () => {
        throw error;
      }),
    );
    loaded += batch.length;
    batch = [];
    flushedAt = performance.now();
  }
  for await (const item of Array.isArray(rows) && !Array.isArray(rows[0]) ? [rows] : rows) {
    const isPage = Array.isArray(item);
    for (const row of (isPage ? item : [item]) as object[]) if (batch.push(row) === BATCH_ROWS) await flush();
    if (isPage || performance.now() - flushedAt > BATCH_AGE) await flush();
  }
  await flush();
}

/** Starts a source with what a function gives: rows, or pages of rows. Each attempt calls it afresh. */
export function applicationBootstrap<T extends SourceRef>(
  source: T,
  rows: (context: {
    readonly signal: AbortSignal;
  }) => Rows<InputOf<NoInfer<T>>> | PromiseLike<Rows<InputOf<NoInfer<T>>>>,
  options?: FeederOptions,
): BootstrapProvider {
  const owner = callOfOne('applicationBootstrap', source);
  if (typeof rows !== 'function')
    throw new RingsideError(
      'INVALID_OPTION',
      `${owner} takes a function that gives rows, not ${preview(rows)}.`,
    );
  return {
    ...parseOptions(owner, options, FEEDER_RULES),
    sources: [source],
    async run(context) {
      const given: unknown = await rows({ signal: context.signal });
      assertRows(owner, given);
      await loadAll(source, given, context);
    },
  };
}
