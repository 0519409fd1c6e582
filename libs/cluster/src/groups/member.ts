import { performance } from 'node:perf_hooks';
import type { Entry, From, GroupMember, Item } from '../../../core/src/replicating.js';
import { parsePositions, toError, type ParsedPosition } from '../../../data/src/index.js';
import { unsettledBy } from '../catching-up.js';
import type { Context } from '../context.js';
import { deadLetterOf, decodeBookmarks, encodeBookmarks, type Bookmark } from '../format/group-record.js';
import type { Job, Tenure } from '../presence.js';
import type { Mirror } from '../reading/mirror.js';
import { AFTER_FAILURE } from '../setbacks.js';
import { pause, persist } from '../waiting.js';
import { GroupPins } from './group-pins.js';
import { LOOK, type GroupReader } from './group-reader.js';
import { park } from './parking.js';
import { Turn, type TurnSetup } from './turn.js';

export interface MemberSetup extends TurnSetup {
  readonly inputs: readonly { readonly entry: Entry; readonly from: From; readonly offset: number }[];
  readonly isFlowing: boolean;
  /** Its subscriber has ended, and its last position has been stored. */
  readonly onGone: (member: Member) => void;
}

/** One subscriber of a group. It claims the group's lease for as long as it could take changes. */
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
  private turn: Turn | undefined = undefined;
  /** Its last turn has yet to be wound up. */
  private isResting = false;

  constructor(
    private readonly setup: MemberSetup,
    private readonly context: Context,
  ) {
    const { group, inputs, subscriber } = setup;
    this.name = Member.nameOf(group, inputs);
    this.isFlowing = setup.isFlowing;
    for (const input of inputs) {
      const { entry, offset } = input;
      const mirror = setup.mirrorOf(entry);
      if (mirror) this.firsts.set(entry, firstBookmark(input, mirror, offset < entry.topic.log.offset));
      park(subscriber, entry);
    }
    this.review();
  }

  /** One name may serve several handlers, on other topics. */
  static nameOf(group: string, inputs: MemberSetup['inputs']): string {
    const topics = inputs.map(({ entry }) => entry.name).sort();
    return `group ${group} of ${topics.join(',')}`;
  }

  get hasEnded(): boolean {
    return this.setup.subscriber.state === 'cancelled';
  }

  get unread(): number {
    return this.readers.reduce((sum, { unread }) => sum + unread, 0);
  }

  private get readers(): readonly GroupReader[] {
    return (this.isWanted && this.turn?.readers) || [];
  }

  private get hasTopics(): boolean {
    const { inputs, mirrorOf } = this.setup;
    return inputs.every(({ entry }) => mirrorOf(entry));
  }

  private get isWanted(): boolean {
    return this.isFlowing && !this.isRetired && this.hasTopics;
  }

  wants(flowing: boolean): void {
    this.isFlowing = flowing;
    this.review();
    if (this.hasEnded) void this.setup.directory.drop(this).then(() => this.setup.onGone(this));
  }

  gaveUp(item: Item, error: Error, attempts: number): void {
    this.turn?.post(deadLetterOf(item, this.setup.subscriber.topic, error, attempts));
  }

  /** Resolves once its last position has been stored. */
  retire(): Promise<void> {
    this.isRetired = true;
    this.review();
    return this.setup.directory.drop(this);
  }

  /** Its wishes have changed, or the topics that this replica can follow. */
  review(): void {
    const { directory } = this.setup;
    if (this.hasTopics) this.establishing ??= this.establish();
    if (!this.isWanted) {
      this.turn?.halt();
      void directory.drop(this);
    } else if (this.established !== undefined && !this.isResting) directory.want(this);
  }

  /**
   * Gives a test of whether it has had what its topics have now, or is not the one to have it. That throws once its
   * subscriber has made no progress for a topic's `slowSubscriberTimeout`.
   */
  settling(): () => boolean {
    const { inputs, subscriber, directory } = this.setup;
    const ends = inputs.map(({ entry: { topic } }) => ({ topic, offset: topic.log.offset }));
    let last = { progress: -1, since: 0 };
    return () => {
      if (!this.isWanted) return true;
      if (!this.turn && !this.isResting) return this.established !== undefined && !directory.awaits(this);
      const { readers } = this;
      const behind = this.turn ? readers.findIndex((reader, n) => !reader.hasPassed(ends[n])) : 0;
      if (behind < 0) return true;
      const { progress, calling, name } = subscriber;
      const { name: source, settings } = ends[behind].topic;
      const timeout = settings.slowSubscriberTimeout;
      if (progress !== last.progress || !calling) last = { progress, since: performance.now() };
      if (performance.now() - last.since < timeout) return false;
      throw unsettledBy(name, source, timeout);
    };
  }

  async run(tenure: Tenure): Promise<void> {
    const { setup, context } = this;
    if (!this.isWanted || tenure.ending.aborted) return;
    // Where Redis has lost the group, it is new again.
    const stored = decodeBookmarks(tenure.value ?? (this.established as string));
    const bookmarks = new Map(setup.inputs.map(({ entry }) => [entry, stored.get(entry.name) as Bookmark]));
    this.turn = new Turn(tenure, bookmarks, setup, context);
    const startedAt = performance.now();
    let delay = 0;
    try {
      await this.turn.run();
    } catch (thrown) {
      if (!tenure.lost.aborted) {
        context.setbacks.note(this.name, thrown, startedAt);
        delay = AFTER_FAILURE;
      }
    }
    this.turn = undefined;
    void this.rest(delay);
  }

  /** It claims the lease again only when a call that has outlasted its turn has ended. */
  private async rest(delay: number): Promise<void> {
    const { subscriber, directory } = this.setup;
    const { closed } = this.context;
    this.isResting = true;
    await directory.drop(this);
    if (delay > 0) await pause(delay, closed);
    while (subscriber.calling && !this.hasEnded && !closed.aborted) await pause(LOOK, closed);
    if (!this.hasEnded) subscriber.forgetTaken();
    this.isResting = false;
    if (!closed.aborted) this.review();
  }

  private async establish(): Promise<void> {
    const { store, closed } = this.context;
    const { inputs, mirrorOf, directory, subscriber } = this.setup;
    const firsts = new Map<string, Bookmark>();
    for (const input of inputs) {
      const { entry } = input;
      firsts.set(entry.name, this.firsts.get(entry) ?? firstBookmark(input, mirrorOf(entry) as Mirror, true));
    }
    const own = encodeBookmarks(firsts);
    try {
      this.established = await this.pinStored(() =>
        persist(() => store.directory.establish(this.name, own), closed, directory.poke),
      );
    } catch (thrown) {
      // As when a later release has stored the position.
      if (!closed.aborted) subscriber.failWith(toError(thrown));
    }
    if (!closed.aborted) this.review();
  }

  /**
   * It may be a while before any replica runs the group. One that does so already soon puts its own pins back, but not
   * in a stream that it has left meanwhile, so the bookmarks are read again.
   */
  private async pinStored(read: () => Promise<string>): Promise<string> {
    const { context } = this;
    const pins = new GroupPins(this.name, context);
    for (let pinned = ''; ; await pins.leave((ledger) => ledger.current(context.closed))) {
      const value = await read();
      const bookmarks = decodeBookmarks(value);
      const streams = Array.from(bookmarks.values(), ({ stream }) => stream).join();
      if (streams === pinned) return value;
      pinned = streams;
      pins.set(bookmarks);
    }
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
