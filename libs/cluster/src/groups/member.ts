import { performance } from 'node:perf_hooks';
import type { Entry, From, GroupMember, Item, Subscriber } from '../../../core/src/replicating.js';
import { parsePositions, type ParsedPosition } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { deadLetterOf, decodeBookmarks, encodeBookmarks, type Bookmark } from '../format/group-record.js';
import type { Ledger } from '../ledger.js';
import type { Job, Presence, Tenure } from '../presence.js';
import type { Mirror } from '../reading/mirror.js';
import type { DeadLetter, SpaceState } from '../store/store.js';
import { controllerUnder, pause, persist } from '../waiting.js';
import { GroupReader, LOOK, park } from './group-reader.js';

export interface MemberSetup {
  readonly group: string;
  readonly subscriber: Subscriber;
  readonly inputs: readonly { readonly entry: Entry; readonly from: From; readonly offset: number }[];
  readonly isFlowing: boolean;
  readonly directory: Presence<SpaceState>;
  readonly mirrorOf: (entry: Entry) => Mirror | undefined;
}

const ignore = (): void => undefined;

/** One subscriber of a group. It gets changes only while it has the group's lease, and stores how far it has come. */
export class Member implements GroupMember, Job {
  readonly name: string;
  readonly isHeavy = true;
  /** Resolves once the cluster has a position for the group. It is not there until the topics have been reached. */
  establishing: Promise<void> | undefined = undefined;
  private established: string | undefined = undefined;
  private isFlowing: boolean;
  private isRetired = false;
  /** Those that were known when it subscribed. */
  private readonly firsts = new Map<Entry, Bookmark>();
  private readers: readonly GroupReader[] = [];
  /** Ends its reading at once. */
  private halt: () => void = ignore;
  private letters: DeadLetter[] = [];
  private pinned = new Set<Ledger>();
  private running: Promise<void> = Promise.resolve();

  constructor(
    private readonly setup: MemberSetup,
    private readonly context: Context,
  ) {
    const { group, inputs, subscriber } = setup;
    this.name = Member.nameOf(group, inputs);
    this.isFlowing = setup.isFlowing;
    for (const input of inputs) {
      const mirror = setup.mirrorOf(input.entry);
      if (mirror)
        this.firsts.set(
          input.entry,
          firstBookmark(input, mirror, input.offset < input.entry.topic.log.offset),
        );
      park(subscriber, input.entry);
    }
    this.review();
  }

  /** One name may serve several handlers, on other topics. */
  static nameOf(group: string, inputs: MemberSetup['inputs']): string {
    return `group ${group} of ${inputs
      .map(({ entry }) => entry.name)
      .sort()
      .join(',')}`;
  }

  get hasEnded(): boolean {
    return this.setup.subscriber.state === 'cancelled';
  }

  /** Whether it is about to get changes here that the app's own topics do not know it to be waiting for. */
  get isCatchingUp(): boolean {
    if (!this.isWanted) return false;
    return (
      this.established === undefined ||
      this.setup.directory.awaits(this) ||
      this.readers.some(({ isLive }) => !isLive)
    );
  }

  private get isWanted(): boolean {
    const { inputs, mirrorOf } = this.setup;
    return this.isFlowing && !this.isRetired && inputs.every(({ entry }) => mirrorOf(entry));
  }

  wants(flowing: boolean): void {
    this.isFlowing = flowing;
    this.review();
  }

  gaveUp(item: Item, error: Error, attempts: number): void {
    this.letters.push(deadLetterOf(item, this.setup.subscriber.topic, error, attempts));
  }

  /** Resolves once its last position has been stored. */
  retire(): Promise<void> {
    this.isRetired = true;
    this.review();
    return this.setup.directory.drop(this);
  }

  /** Its wishes have changed, or the topics that this replica can follow. */
  review(): void {
    const { directory, inputs, mirrorOf } = this.setup;
    if (inputs.every(({ entry }) => mirrorOf(entry))) this.establishing ??= this.establish().catch(ignore);
    if (!this.isWanted) this.halt();
    // A call that outlasted its last tenure must end before the next begins.
    if (this.isWanted && this.established !== undefined)
      void this.running.then(() => this.isWanted && directory.want(this));
    else void directory.drop(this);
  }

  async run(tenure: Tenure): Promise<void> {
    const { subscriber, inputs, mirrorOf, directory } = this.setup;
    await this.running;
    if (!this.isWanted) return;
    // Where Redis has lost the group, it is new again.
    const bookmarks = decodeBookmarks(tenure.value ?? (this.established as string));
    const reading = controllerUnder(tenure.ending);
    const readers = inputs.map(
      ({ entry }) =>
        new GroupReader(
          entry,
          bookmarks.get(entry.name) as Bookmark,
          subscriber,
          mirrorOf(entry) as Mirror,
          this.context,
        ),
    );
    const stopReading = (): void => {
      subscriber.suspend();
      for (const { entry } of inputs) park(subscriber, entry);
    };
    if (reading.signal.aborted) return;
    reading.signal.addEventListener('abort', stopReading);
    this.readers = readers;
    this.halt = () => reading.abort();
    this.pin(bookmarks);
    let stored = tenure.value;
    try {
      const reads = Promise.all(readers.map((reader) => reader.run(reading.signal)));
      const records = (async () => {
        for (; !reading.signal.aborted; await pause(LOOK, reading.signal))
          stored = await this.record(tenure, stored);
      })();
      await Promise.race([reads, records]).catch((error) =>
        reading.signal.aborted ? undefined : Promise.reject(error as Error),
      );
      reading.abort();
      await records;
      await this.callsEnded(tenure.lost, this.context.grace / 2);
      await this.record(tenure, stored);
    } finally {
      reading.abort();
      this.readers = [];
      if (!tenure.lost.aborted)
        await Promise.all(Array.from(this.pinned, ({ presence }) => presence.report().catch(ignore)));
      for (const { presence } of this.pinned) presence.leavePin(this.name);
      this.pinned.clear();
      if (subscriber.calling) void directory.drop(this);
      this.running = this.callsEnded(this.context.closed, Infinity).then(() => this.forget());
    }
  }

  private forget(): void {
    this.letters = [];
    if (!this.hasEnded) this.setup.subscriber.forgetTaken();
    if (this.isWanted) this.setup.directory.want(this);
  }

  private async callsEnded(signal: AbortSignal, patience: number): Promise<void> {
    const deadline = performance.now() + patience;
    while (this.setup.subscriber.calling && !signal.aborted && performance.now() < deadline)
      await pause(5, signal);
  }

  private async establish(): Promise<void> {
    const { store, closed } = this.context;
    const { inputs, mirrorOf } = this.setup;
    const firsts = inputs.map(
      (input) =>
        [
          input.entry.name,
          this.firsts.get(input.entry) ?? firstBookmark(input, mirrorOf(input.entry) as Mirror, true),
        ] as const,
    );
    const own = encodeBookmarks(new Map(firsts));
    const value = await persist(
      () => store.directory.establish(this.name, own),
      closed,
      this.setup.directory.poke,
    );
    // It may be a while before any replica runs it. One that does so already has a later pin, and soon puts that back.
    const pinned = this.pin(decodeBookmarks(value));
    await Promise.all(Array.from(pinned, (ledger) => ledger.current(closed)));
    for (const { presence } of pinned) presence.leavePin(this.name);
    this.established = value;
    this.review();
  }

  /** Gives what is stored then. */
  private async record(tenure: Tenure, stored: string | undefined): Promise<string | undefined> {
    const { store, settings } = this.context;
    const { subscriber, group, directory } = this.setup;
    const places = parsePositions(subscriber.finishedPosition) as ParsedPosition[];
    const placeIn = (name: string): ParsedPosition =>
      places.find(({ topic }) => topic === name) as ParsedPosition;
    const bookmarks = new Map(
      this.readers.map((reader) => [reader.entry.name, reader.bookmarkAt(placeIn(reader.entry.name))]),
    );
    const value = encodeBookmarks(bookmarks);
    const letters = this.letters.splice(0);
    if (value === stored && letters.length === 0) return stored;
    const dead = letters.length > 0 ? { group, letters, max: settings.maxDeadLetters } : undefined;
    if (
      !(await persist(() => store.directory.record(tenure.lease, value, dead), tenure.lost, directory.poke))
    )
      tenure.lose();
    tenure.lost.throwIfAborted();
    this.pin(bookmarks);
    return value;
  }

  private pin(bookmarks: ReadonlyMap<string, Bookmark>): Set<Ledger> {
    const { context, name } = this;
    const ids = new Map<Ledger, number>();
    for (const { stream, id } of bookmarks.values()) {
      const ledger = context.ledger(stream);
      ids.set(ledger, Math.min(id, ids.get(ledger) ?? id));
    }
    for (const ledger of this.pinned) if (!ids.has(ledger)) ledger.presence.unpin(name);
    for (const [{ presence }, id] of ids)
      presence.pin(name, () => ({ id, ttl: context.settings.groupExpiry }));
    return (this.pinned = new Set(ids.keys()));
  }
}

/** `atOrigin`: "now" was no later than when this replica took up the topic. */
function firstBookmark(
  { entry, from }: MemberSetup['inputs'][number],
  { fold, origins }: Mirror,
  atOrigin: boolean,
): Bookmark {
  if (from === 'snapshot') return { ...fold.place, from };
  if (from !== 'now') return { stream: fold.ledger.name, id: 0, from };
  const { log, feed } = entry.topic;
  const here = { ...fold.place, position: feed.changes.positionAfter(log.pointAt(log.sequence, log.offset)) };
  const { stream, id, position } = atOrigin ? (origins.get(entry) ?? here) : here;
  return { stream, id, from: (parsePositions(position) as ParsedPosition[])[0] };
}
