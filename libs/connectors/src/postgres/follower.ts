import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerContext } from '../../../core/src/worker/public.js';
import { RingsideError } from '../../../data/src/index.js';
import { copyTable } from './copy.js';
import { inspect, prepare } from './inspection.js';
import { LargeValues } from './large-values.js';
import { lockTables } from './locks.js';
import { Mirror } from './mirror.js';
import type { SourceSettings } from './options.js';
import { OutOfStep } from './out-of-step.js';
import type { Transaction } from './pending-writes.js';
import { createSlot, ReplicationStream, type Slot } from './replication.js';
import type { Matcher, Row } from './rows.js';
import { Session } from './session.js';
import { StallWatch } from './stall-watch.js';
import { TransactionReader } from './transactions.js';

const CATALOG_INTERVAL = 2000;
const SLOW_SLOT = 10_000;

/** What the worker has done so far, which outlives a slot. */
export interface Progress {
  /** The sources that have yet to get their first rows. */
  unloaded: readonly string[];
  /** They may have some of those. */
  loading: boolean;
  /** There has been a slot before, so changes may have been missed since. */
  resumed: boolean;
  ready: boolean;
}

/** The life of one slot: the checks, the copy from its snapshot, and then its stream. */
export class Follower {
  /** Aborting it cuts both connections, and so drops the slot. Its reason is why. */
  private readonly ending = new AbortController();
  private readonly session: Session;
  private readonly replication: Session;
  private readonly stalls: StallWatch;
  private stream: ReplicationStream | undefined = undefined;

  constructor(
    private readonly context: WorkerContext<SourceSettings>,
    private readonly matchers: readonly (Matcher | undefined)[],
    private readonly progress: Progress,
  ) {
    const { data: settings } = context;
    this.session = new Session(settings, this.ending.signal);
    this.replication = new Session(settings, this.ending.signal, true);
    this.stalls = new StallWatch(settings.maxStall, () => {
      const reason = `A write has waited for longer than maxStall (${settings.maxStall} ms)`;
      context.warn(`${reason}, so the replication slot has been given up until there is room.`);
      this.ending.abort(new OutOfStep('There is room again.'));
    });
  }

  /** It ends only by throwing. */
  async run(): Promise<never> {
    const { context, ending } = this;
    const stop = (): void => ending.abort(context.signal.reason);
    context.signal.addEventListener('abort', stop);
    try {
      return await this.follow();
    } catch (error) {
      throw ending.signal.aborted ? ending.signal.reason : error;
    } finally {
      context.signal.removeEventListener('abort', stop);
      this.stalls.close();
      this.stream?.close();
      await Promise.all([this.session.close(), this.replication.close()]);
      ending.abort();
    }
  }

  private async follow(): Promise<never> {
    const { context, session, progress } = this;
    const { data: settings, warn } = context;
    await session.connect();
    await session.setParameters('session');
    const { mappings, publications, fingerprint } = await prepare(session, settings, context.definitions);
    const services = { session, warn, cache: new LargeValues() };
    const mirrors = mappings.map((mapping, n) => new Mirror(mapping, this.matchers[n], services));
    const slot = await this.openSlot();
    await session.query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
    await session.query(`SET TRANSACTION SNAPSHOT '${slot.snapshot}'`);
    if (!(await lockTables(session, mappings)))
      throw new OutOfStep('A table was truncated or rewritten as the copy began.');
    const { resumed } = progress;
    progress.loading = progress.unloaded.length > 0;
    progress.resumed = true;
    context.anchor(slot.position);
    await this.copy(mirrors, resumed);
    const stream = (this.stream = new ReplicationStream(this.replication, settings, slot, publications));
    if (!progress.ready) await this.stalls.during(context.ready());
    progress.ready = true;
    this.watchCatalog(fingerprint).catch((error: unknown) => this.ending.abort(error));
    return this.apply(new TransactionReader(stream, mirrors));
  }

  private async openSlot(): Promise<Slot> {
    await this.replication.connect();
    await this.replication.setParameters('session');
    const message =
      'Postgres creates the slot only once the transactions that are writing have ended. See pg_stat_activity.';
    const timer = setTimeout(this.context.warn, SLOW_SLOT, message);
    return createSlot(this.replication).finally(() => clearTimeout(timer));
  }

  /** First rows are loaded silently. Those of a source that has had its rows replace them, in one commit. */
  private async copy(mirrors: readonly Mirror[], resumed: boolean): Promise<void> {
    const { context, session, stalls, progress } = this;
    const nameOf = ({ mapping }: Mirror): string => mapping.wanted.source;
    const copy = (mirror: Mirror, write: (rows: Row[]) => unknown): Promise<void> =>
      copyTable(session, mirror.mapping, {
        matches: mirror.matches,
        write,
        inspect: (cells) => mirror.remember(cells),
      });
    const fresh = mirrors.filter((mirror) => progress.unloaded.includes(nameOf(mirror)));
    const stale = resumed ? mirrors.filter((mirror) => !fresh.includes(mirror)) : [];
    for (const mirror of fresh)
      await copy(mirror, (rows) => stalls.during(context.load(nameOf(mirror), rows)));
    progress.unloaded = [];
    progress.loading = false;
    await context.transaction(async (transaction) => {
      for (const mirror of stale) {
        transaction.clear(nameOf(mirror));
        await copy(mirror, (rows) => transaction.push(nameOf(mirror), rows));
      }
      await session.query('COMMIT');
      stalls.begin();
    });
    stalls.end();
  }

  private async apply(reader: TransactionReader): Promise<never> {
    const { context, stalls } = this;
    const { signal } = this.ending;
    const write = (transaction: Transaction): Promise<void> | void => {
      const rest = reader.read(transaction);
      return rest ? rest.then(() => stalls.begin()) : stalls.begin();
    };
    try {
      for (;;) {
        await reader.next();
        signal.throwIfAborted();
        await context.transaction(write);
        stalls.end();
        reader.confirm();
      }
    } catch (error) {
      // A copy may replace whole tables, so it can bring what one commit cannot. A row that is too large fails it too.
      throw error instanceof RingsideError && error.code === 'LIMIT_EXCEEDED'
        ? new OutOfStep(error.message)
        : error;
    }
  }

  /** The stream says nothing of a table that is dropped, rewritten or unpublished, or of a partition that comes or goes. */
  private async watchCatalog(expected: string): Promise<never> {
    const { context, session, ending } = this;
    for (;;) {
      await sleep(CATALOG_INTERVAL, undefined, { signal: ending.signal });
      const { fingerprint } = await inspect(session, context.data, context.definitions);
      if (fingerprint !== expected)
        throw new OutOfStep('A table, a partition or a publication has been altered.');
    }
  }
}
