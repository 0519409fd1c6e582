import {
  errorOf,
  fromBytes,
  type Entry,
  type SourceEntry,
  type Topic,
  type ViewEntry,
} from '../../../core/src/replicating.js';
import { toError } from '../../../data/src/index.js';
import { newToken, type Context } from '../context.js';
import type { Remarks } from '../format/commits.js';
import { hasViews, type StoredTopic, type StoredView } from '../format/manifest.js';
import type { Place } from '../format/place.js';
import type { Ledger } from '../ledger.js';
import { controllerUnder, movementOf } from '../waiting.js';
import { baseOf, Face } from './face.js';
import { Fold, type FoldOwner } from './fold.js';
import type { TopicFold } from './topic-fold.js';

/** A replica that starts reads at least so much, if Redis has it, so that its logs hold what clients may resume from. */
const HISTORY_BYTES = 16 * 2 ** 20;

/** Where an entry's topic stood when this replica took it up. */
export interface Origin extends Place {
  readonly position: string;
}

/** Keeps some of the app's own topics in step with their stream. It waits for their subscribers as a writer would. */
export class Mirror implements FoldOwner {
  readonly fold: Fold;
  readonly faces = new Map<Entry, Face>();
  readonly origins = new Map<Entry, Origin>();
  /** The topic that has no room for the next entry. */
  blockedBy: Topic | undefined = undefined;
  /** Hears that an entry has been left behind, or has moved to another stream. */
  onChange: (error?: Error) => void = () => undefined;
  /** Called just before the entries get their topics. */
  onLive: () => void = () => undefined;
  private readonly controller: AbortController;
  private readonly pin: string;
  private readonly lives: ReadonlySet<string | undefined>;
  private isLive = false;

  /** The entries must fit the ledger's manifest. */
  constructor(
    ledger: Ledger,
    private readonly entries: readonly Entry[],
    private readonly context: Context,
  ) {
    this.controller = controllerUnder(context.closed);
    this.fold = new Fold(ledger, this, context, this.controller.signal);
    this.pin = `replica ${context.replica}/${newToken().slice(0, 4)}`;
    this.lives = new Set(entries.map((entry) => ledger.manifest.topics.get(baseOf(entry).name)?.life));
  }

  get isOpen(): boolean {
    return !this.controller.signal.aborted;
  }

  /** Resolves once the entries have their topics, as of now. */
  async open(): Promise<void> {
    const { fold } = this;
    try {
      this.moved();
      await fold.restore((all) => all.findLast(({ total }) => fold.ledger.total - total >= HISTORY_BYTES));
      await fold.catchUp();
    } catch (error) {
      this.close();
      throw error;
    }
    this.isLive = true;
    this.onLive();
    for (const [entry, { topic }] of this.faces) {
      const { log, feed } = topic;
      const position = feed.changes.positionAfter(log.pointAt(log.sequence, log.offset));
      const { reading } = fold.topics.get(baseOf(entry).name) as TopicFold;
      this.origins.set(entry, { ...fold.place, position });
      if (reading && entry.kind === 'view') (entry as ViewEntry).gauges.startFrom({ ...reading, view: 0 });
      this.install(entry, topic);
    }
    for (const topic of fold.topics.values()) this.changed(topic);
    void this.follow();
  }

  /** Whether it has had this entry of that stream, and with `computed` what the views made of it too. */
  hasHad(ledger: Ledger, id: number, computed = false): boolean {
    const { fold } = this;
    if (!this.isOpen) return true;
    if (fold.ledger !== ledger) return fold.ledger.latest !== ledger.latest || ledger.movedTo !== undefined;
    if (!fold.isOfThisGeneration) return false;
    return fold.applied >= id && (!computed || fold.computedTo >= id || !hasViews(fold.manifest));
  }

  remove(entry: Entry): void {
    const face = this.faces.get(entry);
    this.faces.delete(entry);
    for (const { faces } of this.fold.topics.values()) if (face) faces.delete(face);
    entry.topic.feed.moved();
    if (this.faces.size === 0 && this.isLive) this.close();
  }

  close(): void {
    if (!this.isOpen) return;
    this.controller.abort();
    this.fold.ledger.presence.unpin(this.pin);
    this.fold.ledger.pulse.fire();
  }

  wants({ life }: StoredTopic): boolean {
    return this.lives.has(life);
  }

  began(topic: TopicFold): void {
    const replication = { secret: topic.stored.secret, caughtUp: () => this.caughtUp() };
    for (const entry of this.entries.filter((each) => baseOf(each).name === topic.name && !each.dropped)) {
      const face = new Face(entry, replication, this.context);
      face.onRenewed = () => this.isLive && this.install(entry, face.topic);
      this.faces.set(entry, face);
      topic.add(face);
    }
  }

  ended(faces: readonly Face[]): void {
    for (const { entry } of faces) this.remove(entry);
    if (faces.length > 0 && this.isLive) this.onChange();
  }

  changed(topic: TopicFold): void {
    for (const { entry } of this.isLive ? topic.faces : []) {
      if (entry.kind === 'source') (entry as SourceEntry).setLoaded(topic.isLoaded, topic.hasLoadedRows);
      if (entry.kind === 'view') showReading(entry as ViewEntry, topic);
    }
  }

  received({ source, from, body }: NonNullable<Remarks['message']>): void {
    const { catalog, replica, logger } = this.context;
    const entry = catalog.get(source);
    if (!this.isLive || from === replica || entry?.kind !== 'source' || !this.faces.has(entry)) return;
    try {
      this.context.feeders().receive(entry as SourceEntry, fromBytes(Buffer.from(body, 'base64')));
    } catch (thrown) {
      logger.error(`A message that ${from} sent to source "${source}" is lost: ${toError(thrown).message}`);
    }
  }

  moved(from?: Ledger): void {
    const { fold, context } = this;
    fold.ledger.presence.pin(this.pin, () => ({
      id: fold.applied,
      ttl: context.settings.leaseTimeout,
      heldBy: this.blockedBy?.feed.stall()?.cursor.reader.name,
    }));
    from?.presence.unpin(this.pin);
    from?.pulse.fire();
    if (this.isLive) this.onChange();
  }

  /** It gives up while Redis is away or a subscriber holds it up, since whoever waits may be that subscriber. */
  private async caughtUp(): Promise<void> {
    const { ledger } = this.fold;
    const { signal } = this.controller;
    const head = await ledger.presence.report().then(
      (state) => state.head,
      () => 0,
    );
    while (!this.hasHad(ledger, head) && !ledger.trouble) {
      const { applied } = this.fold;
      const { blockedBy } = this;
      await ledger.pulse.next(signal, blockedBy?.settings.slowSubscriberTimeout);
      if (blockedBy && this.fold.applied === applied && isStalled(blockedBy)) return;
    }
    if (this.isOpen && this.fold.ledger !== ledger) await this.caughtUp();
  }

  private install(entry: Entry, topic: Topic): void {
    const { registry, grace } = this.context;
    const old = entry.topic;
    entry.replaceTopic(topic);
    registry.mover.succeed(old, topic);
    // Writers that wait are watching the old one.
    old.feed.moved();
    this.context.feeders().restartReadersOf(entry, grace);
  }

  private async follow(): Promise<void> {
    const { fold } = this;
    try {
      for (;;) {
        const entry = await fold.next();
        while (this.isOpen && (this.blockedBy = this.fullTopic())) await this.movementOf(this.blockedBy);
        this.controller.signal.throwIfAborted();
        await fold.apply(entry);
        fold.ledger.pulse.fire();
      }
    } catch (thrown) {
      if (!this.isOpen) return;
      for (const entry of [...this.faces.keys()]) this.remove(entry);
      this.close();
      this.onChange(toError(thrown));
    }
  }

  private fullTopic(): Topic | undefined {
    for (const { topic } of this.faces.values()) if (!topic.feed.hasRoom()) return topic;
    return undefined;
  }

  private movementOf(topic: Topic): Promise<void> {
    this.fold.ledger.pulse.fire();
    return movementOf(topic, this.controller.signal);
  }
}

function isStalled({ feed, settings }: Topic): boolean {
  const stall = feed.stall();
  return stall !== undefined && performance.now() - stall.since >= settings.slowSubscriberTimeout;
}

function showReading(view: ViewEntry, { reading, stored }: TopicFold): void {
  const { build, incomplete, maxStateBytes } = stored as StoredView;
  const { lifecycle } = view;
  const isCurrent = reading?.build === build;
  view.lostRows = incomplete;
  view.gauges.clusterBound = maxStateBytes;
  if (lifecycle.state === 'error' && !(isCurrent && reading.error)) lifecycle.restart();
  if (!isCurrent) return;
  if (reading.error) view.stop(errorOf(reading.error, view.name));
  else lifecycle.moveTo('running');
  view.gauges.read({ ...reading, view: 0 });
}
