import { setTimeout as sleep } from 'node:timers/promises';
import type { WorkerContext } from '../../../core/src/worker/public.js';
import { RingsideError } from '../../../data/src/index.js';
import { copyTable } from './copy.js';
import { inspect, prepare, type Inspection } from './inspection.js';
import { LargeValues } from './large-values.js';
import { lockTables } from './locks.js';
import type { Mapping } from './mapping.js';
import { Mirror } from './mirror.js';
import type { SourceSettings } from './options.js';
import { OutOfStep } from './out-of-step.js';
import { configure, createSlot, ReplicationStream, type Slot, type Start } from './replication.js';
import type { Matcher, Row } from './rows.js';
import { Session } from './session.js';
import { StallWatch } from './stall-watch.js';
import { TransactionReader } from './transactions.js';

const CATALOG_INTERVAL = 2000;
const SLOW_SLOT = 10_000;

/** What the worker has done so far, which outlives a connection. */
export interface Progress {
  /** The sources that have yet to get their first rows. */
  unloaded: readonly string[];
  /** They may have some of those. */
  loading: boolean;
  /** The sources that need no copy, since a bootstrap provider reads their rows once there is a slot. */
  provided: readonly string[];
  anchored: boolean;
  ready: boolean;
}

/** The life of one temporary slot: the checks, the copy from its snapshot, and then its stream. */
export class Follower {
  /** Aborting it cuts every connection, and so drops a temporary slot. Its reason is why. */
  protected readonly ending = new AbortController();
  protected readonly session: Session;
  protected readonly replication: Session;
  protected readonly stalls: StallWatch;
  private readonly sessions: Session[] = [];
  private stream: ReplicationStream | undefined = undefined;

  constructor(
    protected readonly context: WorkerContext<SourceSettings>,
    private readonly matchers: readonly (Matcher | undefined)[],
    protected readonly progress: Progress,
  ) {
    const { maxStall } = context.data;
    this.session = this.newSession(false);
    this.replication = this.newSession(true);
    this.stalls = new StallWatch(maxStall, () => {
      this.stalled(`A write has waited for longer than maxStall (${maxStall} ms)`);
      this.ending.abort(new OutOfStep('There is room again.', []));
    });
  }

  async run(): Promise<void> {
    const { context, ending } = this;
    const stop = (): void => ending.abort(context.signal.reason);
    context.signal.addEventListener('abort', stop);
    try {
      await this.follow();
    } catch (error) {
      throw ending.signal.aborted ? ending.signal.reason : error;
    } finally {
      context.signal.removeEventListener('abort', stop);
      this.stalls.close();
      this.stream?.close();
      await Promise.all(this.sessions.map((session) => session.close()));
      ending.abort();
    }
  }

  protected stalled(reason: string): void {
    this.context.warn(`${reason}, so the replication slot has been given up until there is room.`);
  }

  /** It ends only by throwing. */
  protected async follow(): Promise<void> {
    const { context, session, replication, progress } = this;
    await this.connect(session);
    const inspection = await prepare(session, context.data, context.definitions);
    const mirrors = this.mirrorsOf(inspection);
    await this.connect(replication);
    const timeout = await configure(replication);
    const slot = await this.createSlot(replication);
    await this.enterSnapshot(slot.snapshot, inspection.mappings);
    const copied = mirrors.filter(({ source }) => !progress.provided.includes(source));
    const fresh = copied.filter(({ source }) => progress.unloaded.includes(source));
    progress.provided = [];
    context.anchor(slot.position);
    await this.copy(
      fresh,
      copied.filter((mirror) => !fresh.includes(mirror)),
    );
    const publications = new Set(inspection.published.map(({ name }) => name));
    const reader = new TransactionReader(this.openStream({ ...slot, timeout }, [...publications]), mirrors);
    await this.becomeReady();
    this.watchCatalog(inspection.fingerprint);
    while (await reader.next()) await this.commit(reader);
  }

  protected newSession(replication: boolean): Session {
    const session = new Session(this.context.data, this.ending.signal, replication);
    this.sessions.push(session);
    return session;
  }

  protected async connect(session: Session): Promise<void> {
    await session.connect();
    await session.setParameters('session');
  }

  protected mirrorsOf({ mappings }: Inspection): Mirror[] {
    const services = { session: this.session, warn: this.context.warn, cache: new LargeValues() };
    return mappings.map((mapping, n) => new Mirror(mapping, this.matchers[n], services));
  }

  protected createSlot(replication: Session, name?: string): Promise<Slot> {
    const message =
      'Postgres creates the slot only once the transactions that are writing have ended. See pg_stat_activity.';
    const timer = setTimeout(this.context.warn, SLOW_SLOT, message);
    return createSlot(replication, name).finally(() => clearTimeout(timer));
  }

  /** `copy` leaves it. */
  protected async enterSnapshot(snapshot: string, mappings: readonly Mapping[]): Promise<void> {
    const { session } = this;
    await session.query('BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY');
    await session.query(`SET TRANSACTION SNAPSHOT '${snapshot}'`);
    if (!(await lockTables(session, mappings)))
      throw new OutOfStep('A table was truncated or rewritten as the copy began.', []);
  }

  /** First rows are loaded silently. Those of a source that has had its rows replace them, in one commit. */
  protected async copy(fresh: readonly Mirror[], stale: readonly Mirror[], offset?: string): Promise<void> {
    const { context, session, stalls, progress } = this;
    const copy = (mirror: Mirror, write: (rows: Row[]) => unknown): Promise<void> =>
      copyTable(session, mirror.mapping, {
        matches: mirror.matches,
        write,
        inspect: (cells) => mirror.remember(cells),
      });
    progress.loading = fresh.length > 0;
    for (const mirror of fresh)
      await copy(mirror, (rows) => stalls.during(context.load(mirror.source, rows)));
    progress.unloaded = [];
    progress.loading = false;
    await context.transaction(async (transaction) => {
      for (const mirror of stale) {
        transaction.clear(mirror.source);
        await copy(mirror, (rows) => transaction.push(mirror.source, rows));
      }
      await session.query('COMMIT');
      stalls.begin();
    }, offset);
    stalls.end();
  }

  protected openStream(start: Start, publications: readonly string[]): ReplicationStream {
    return (this.stream = new ReplicationStream(this.replication, this.context.data, start, publications));
  }

  protected async becomeReady(): Promise<void> {
    if (!this.progress.ready) await this.stalls.during(this.context.ready());
    this.progress.ready = true;
  }

  /** Writes the transaction that has begun. */
  protected async commit(reader: TransactionReader, offset?: string): Promise<void> {
    const { context, stalls } = this;
    this.ending.signal.throwIfAborted();
    try {
      await context.transaction((transaction) => {
        const rest = reader.read(transaction);
        return rest ? rest.then(() => stalls.begin()) : stalls.begin();
      }, offset);
    } catch (error) {
      // A copy may replace whole tables, so it can bring what one commit cannot. A row that is too large fails it too.
      throw error instanceof RingsideError && error.code === 'LIMIT_EXCEEDED'
        ? new OutOfStep(error.message)
        : error;
    }
    stalls.end();
    reader.confirm();
  }

  /** The stream says nothing of a table that is dropped, rewritten or unpublished, or of a partition that comes or goes. */
  protected watchCatalog(expected: string): void {
    const { context, session, ending } = this;
    const watch = async (): Promise<never> => {
      for (;;) {
        await sleep(CATALOG_INTERVAL, undefined, { signal: ending.signal });
        const { fingerprint } = await inspect(session, context.data, context.definitions);
        if (fingerprint !== expected)
          throw new OutOfStep('A table, a partition or a publication has been altered.', []);
      }
    };
    watch().catch((error: unknown) => ending.abort(error));
  }
}
