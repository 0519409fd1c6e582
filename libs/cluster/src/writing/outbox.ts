import { performance } from 'node:perf_hooks';
import type { Sequencer } from '../../../core/src/replicating.js';
import {
  ownRows,
  RingsideError,
  toError,
  WATERMARK_BYTES,
  type Chunk,
  type Commit,
} from '../../../data/src/index.js';
import { newToken, type Context } from '../context.js';
import { encodeCommits, stampOrigin, type Draft, type Remarks } from '../format/commits.js';
import type { Ledger } from '../ledger.js';
import type { Tenure } from '../presence.js';
import { Pulse } from '../waiting.js';
import { Batch } from './batch.js';
import type { OutboxDestination } from './destination.js';

/** What a connector's or a bootstrap provider's outbox has that the app's has not. Its writes wait without a time-out. */
export interface Feeding {
  /** Their lives, by name. If one is made anew, the offset no longer holds. */
  readonly sources: ReadonlyMap<string, string>;
  /** Not there for a connector that runs on every replica. */
  readonly tenure?: Tenure;
  readonly valuesOf?: (offset: string) => Record<string, string>;
}

export interface OutboxOwner {
  /** Resolves once this replica's own topics have the entry, or cannot take it for now. */
  applied(ledger: Ledger, id: number): Promise<void>;
  /** Someone waits for an outbox that has no stream yet. */
  impatient(): void;
}

function superseded(name: string): RingsideError {
  const message = `Source "${name}": another replica has defined it in a way that this one cannot follow. Nothing was written.`;
  return new RingsideError('SUPERSEDED', message, { source: name });
}

/** One producer's commits on their way to a stream: in order, one entry in flight, each tried until Redis has answered. */
export class Outbox implements Sequencer<OutboxDestination> {
  /** What one source may have waiting. Writers overshoot a stream's bound by what they had taken before it was reached. */
  readonly maxBytes: number;
  /** That of the last commit to have one. */
  offset: string | undefined = undefined;
  /** The first may be in flight. */
  private batches: Batch[] = [];
  private open: Batch | undefined = undefined;
  private readonly producer = newToken();
  private counter = 0;
  private sending = false;
  private answeredAt = 0;
  private watchdog: NodeJS.Timeout | undefined;
  private readonly pulse = new Pulse();
  private readonly signal: AbortSignal;
  private readonly watchers = new Set<() => void>();

  /** Without a ledger it only collects, until `handOver`. */
  constructor(
    public ledger: Ledger | undefined,
    private readonly owner: OutboxOwner,
    private readonly context: Context,
    private readonly feeding?: Feeding,
  ) {
    this.maxBytes = context.settings.maxBytes / 8;
    this.signal = feeding?.tenure?.lost ?? context.closed;
  }

  get isOpen(): boolean {
    return this.ledger === undefined || this.ledger.isOpen;
  }

  get isEmpty(): boolean {
    return this.batches.length === 0;
  }

  addRow(target: OutboxDestination, chunk: Chunk, at: number, bytes: number): void {
    this.batch().addRow(target, chunk, at, bytes);
  }

  commit({ parts, silent, note }: Commit<OutboxDestination>): Promise<void> {
    const { replaced, metadata, written, ready, offset } = note ?? {};
    const loaded = ready && [...(this.feeding?.sources.keys() ?? [])];
    const isRemarkable = silent || (replaced ?? metadata ?? written ?? loaded) !== undefined;
    const remarks = {
      silent: silent || undefined,
      replaced,
      metadata,
      loaded,
      written: written && written + stampOrigin(),
    };
    const batch = this.batch();
    if (offset !== undefined) batch.offset = this.offset = offset;
    const owned = parts.map((part) => ({
      ...part,
      rows: part.rows && ownRows(part.topic.stager.schema.rows, part.rows),
    }));
    const [first] = owned;
    if (owned.length === 1 && first.rows && !isRemarkable)
      batch.addPlain(first.topic, first.rows, first.rows.bytes);
    else if (owned.length > 0 || isRemarkable) {
      batch.drafts.push({
        parts: parts.map((part, n) => ({
          target: part.topic,
          runs: owned[n].rows ? [owned[n].rows] : [],
          watermark: part.rows ? undefined : part.watermark,
        })),
        remarks: isRemarkable ? remarks : undefined,
      });
      for (const { topic, rows } of parts)
        batch.charge(
          topic,
          rows ? rows.end - rows.start : 1,
          (rows?.bytes ?? WATERMARK_BYTES) + (metadata?.length ?? 0),
        );
    }
    return this.receipt(parts.at(0)?.topic);
  }

  /** A commit that is only a message to the source's connectors. */
  post(target: OutboxDestination, message: NonNullable<Remarks['message']>): void {
    const batch = this.batch();
    batch.drafts.push({ parts: [{ target, runs: [] }], remarks: { message } });
    batch.charge(target, 1, message.body.length);
  }

  /** Resolves once Redis has what was last added. */
  receipt(target: OutboxDestination | undefined): Promise<void> {
    if (!this.ledger) this.owner.impatient();
    return (this.open as Batch).receipt(this.feeding ? undefined : target);
  }

  onWait(): void {
    if (!this.ledger) this.owner.impatient();
  }

  /** Has `watcher` called when its stream may have more room. */
  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    this.ledger?.watchers.add(this.notify);
    return () => {
      this.watchers.delete(watcher);
      if (this.watchers.size === 0) this.ledger?.watchers.delete(this.notify);
    };
  }

  /** Resolves once all that it has now has been stored, or given up. */
  async flushed(): Promise<void> {
    const last = this.batches.at(-1);
    while (last && this.batches.includes(last) && !this.context.closed.aborted)
      await this.pulse.next(this.context.closed);
  }

  /** Passes what it has collected to the outbox that each source now has. What has none yet stays. */
  handOver(): void {
    const batches = this.batches.splice(0);
    this.open = undefined;
    for (const batch of batches) {
      const shares = new Map(batch.shares);
      batch.release();
      for (const draft of batch.drafts) {
        const { target } = draft.parts[0];
        const { rows = 0, bytes = 0 } = shares.get(target) ?? {};
        const next = target.outbox.batch();
        shares.delete(target);
        next.drafts.push(draft);
        next.charge(target, rows, bytes);
        if (draft === batch.drafts.findLast(({ parts }) => parts[0].target === target))
          batch.receipts.get(target)?.resolve(next.receipt(target));
      }
    }
  }

  /** Gives up what it has, and says so. */
  abandon(reason: Error): void {
    const rows = this.batches.reduce((sum, batch) => sum + batch.rows, 0);
    const names = [
      ...new Set(this.batches.flatMap(({ shares }) => [...shares.keys()].map(({ name }) => `"${name}"`))),
    ];
    const lost = `${rows} rows written to ${names.join(', ')} may not have reached Redis: ${reason.message}`;
    // A connector that has offsets writes them again.
    if (rows > 0 && this.offset === undefined) this.context.logger.error(lost);
    for (const batch of this.batches.splice(0)) {
      batch.release();
      for (const { reject } of batch.receipts.values()) reject(reason);
    }
    this.open = undefined;
    this.pulse.fire();
  }

  private readonly notify = (): void => {
    for (const watcher of this.watchers) watcher();
  };

  private batch(): Batch {
    if (this.open && !this.open.isFull) return this.open;
    this.batches.push((this.open = new Batch()));
    if (this.ledger && !this.sending) {
      this.sending = true;
      this.context.scheduler.defer(() => void this.sendAll());
    }
    return this.open;
  }

  private async sendAll(): Promise<void> {
    if (!this.feeding) this.watchdog = setInterval(() => this.warnOfDelay(), 100);
    try {
      for (let batch; (batch = this.batches.at(0));) {
        if (batch === this.open) this.open = undefined;
        const id = await this.send(batch);
        const ledger = this.ledger as Ledger;
        if (this.batches[0] !== batch) continue;
        this.batches.shift();
        this.answeredAt = performance.now();
        ledger.written = Math.max(ledger.written, id);
        batch.release();
        const { receipts } = batch;
        if (receipts.size > 0) {
          // What is written here is then seen here, as it is without a cluster.
          const applied = this.feeding ? undefined : this.owner.applied(ledger, id);
          for (const { resolve } of receipts.values()) resolve(applied);
        }
        this.pulse.fire();
      }
    } catch (thrown) {
      this.feeding?.tenure?.lose();
      this.abandon(toError(thrown));
    } finally {
      clearInterval(this.watchdog);
      this.sending = false;
    }
  }

  /** Gives the entry's id, or 0 if nothing of it was left to send. */
  private async send(batch: Batch): Promise<number> {
    const { producer, signal, feeding } = this;
    const counter = ++this.counter;
    const values = batch.offset === undefined ? undefined : feeding?.valuesOf?.(batch.offset);
    for (;;) {
      const ledger = this.ledger as Ledger;
      const drafts = this.acceptable(batch, ledger);
      if (drafts?.length === 0 && !values) return 0;
      if (drafts) {
        const { manifest, version } = ledger;
        const entry = encodeCommits(drafts, ({ name }) => manifest.topics.get(name)?.life as string);
        const append = { producer, counter, version, values, lease: feeding?.tenure?.lease };
        const result = await ledger.append({ ...append, ...entry, kind: 'commits' }, signal);
        if ('id' in result) return result.id;
        if (result.outcome !== 'stale') feeding?.tenure?.lose();
        await ledger.current(signal);
        if (result.outcome === 'stale') continue;
      }
      // Its stream is being merged into another, or Redis has lost it and it has yet to be defined again.
      if (!ledger.movedTo) await ledger.pulse.next(signal);
      signal.throwIfAborted();
      if (ledger.movedTo) await this.moveTo(ledger.latest);
    }
  }

  private async moveTo(ledger: Ledger): Promise<void> {
    await ledger.current(this.signal);
    this.ledger?.watchers.delete(this.notify);
    this.ledger = ledger;
    if (this.watchers.size > 0) ledger.watchers.add(this.notify);
  }

  /** The commits that the stream's definitions take. There is no answer while it lacks one that they need. */
  private acceptable(batch: Batch, { manifest }: Ledger): readonly Draft<OutboxDestination>[] | undefined {
    const refused = new Set<OutboxDestination>();
    const { feeding } = this;
    for (const [name, life] of feeding?.tenure ? feeding.sources : [])
      if (manifest.topics.get(name)?.life !== life) feeding?.tenure?.lose();
    this.signal.throwIfAborted();
    for (const target of batch.shares.keys()) {
      const stored = manifest.topics.get(target.name);
      if (!stored && !target.source.dropped) return undefined;
      if (!stored || !target.fits(stored)) refused.add(target);
    }
    for (const target of refused) {
      const error = superseded(target.name);
      if (feeding) throw error;
      this.context.logger.error(`${batch.shares.get(target)?.rows} rows are lost. ${error.message}`);
      batch.receipts.get(target)?.reject(error);
    }
    return refused.size === 0
      ? batch.drafts
      : batch.drafts.filter(({ parts }) => !refused.has(parts[0].target));
  }

  /** What has been queued is never dropped while the app runs, so a writer can only be told that it is late. */
  private warnOfDelay(): void {
    const { trouble, state, version } = this.ledger as Ledger;
    const reason =
      trouble?.error.message ??
      (state.sealedTo ? 'Its stream is being merged with another.' : undefined) ??
      (version === '' ? 'Redis has lost its definition, which has yet to be stored again.' : undefined);
    if (!reason) return;
    // Later writes must not share the time-out of these.
    this.open = undefined;
    for (const { receipts, since } of this.batches) {
      const waited = performance.now() - Math.max(since, this.answeredAt);
      for (const [target, { reject }] of receipts) {
        const { name, settings } = target as OutboxDestination;
        if (waited < settings.slowSubscriberTimeout) continue;
        const message =
          `Source "${name}": Redis has not confirmed the write within ${settings.slowSubscriberTimeout} ms. ${reason} ` +
          'It stays queued, and is written once if Redis returns while this process lives.';
        reject(
          new RingsideError('UNCONFIRMED', message, { source: name }, trouble && { cause: trouble.error }),
        );
        receipts.delete(target);
      }
    }
  }
}
