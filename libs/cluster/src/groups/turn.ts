import { performance } from 'node:perf_hooks';
import type { Entry, Subscriber } from '../../../core/src/replicating.js';
import { parsePositions, type ParsedPosition } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { encodeBookmarks, type Bookmark } from '../format/group-record.js';
import type { Presence, Tenure } from '../presence.js';
import type { Mirror } from '../reading/mirror.js';
import type { DeadLetter, SpaceState } from '../store/store.js';
import { controllerUnder, pause, persist } from '../waiting.js';
import { GroupPins } from './group-pins.js';
import { GroupReader, LOOK } from './group-reader.js';
import { park } from './parking.js';

/** The body of a `for await` loop may never ask for more, so it is waited for only so long. */
const LOOP_PATIENCE = 1000;

export interface TurnSetup {
  readonly group: string;
  readonly subscriber: Subscriber;
  readonly directory: Presence<SpaceState>;
  readonly mirrorOf: (entry: Entry) => Mirror | undefined;
}

/** A subscriber's work for its group during one tenure: it reads on from the stored bookmarks, and stores new ones. */
export class Turn {
  readonly readers: readonly GroupReader[];
  private readonly reading: AbortController;
  private readonly pins: GroupPins;
  private letters: DeadLetter[] = [];
  private stored: string | undefined;

  constructor(
    private readonly tenure: Tenure,
    bookmarks: ReadonlyMap<Entry, Bookmark>,
    private readonly setup: TurnSetup,
    private readonly context: Context,
  ) {
    const { subscriber, mirrorOf } = setup;
    this.stored = tenure.value;
    this.pins = new GroupPins(tenure.lease.name, context);
    this.readers = Array.from(
      bookmarks,
      ([entry, bookmark]) => new GroupReader(entry, bookmark, subscriber, mirrorOf(entry) as Mirror, context),
    );
    this.reading = controllerUnder(tenure.ending);
    this.reading.signal.addEventListener('abort', () => {
      subscriber.suspend();
      for (const { entry } of this.readers) park(subscriber, entry);
    });
  }

  /** No call starts after this. */
  halt(): void {
    this.reading.abort();
  }

  /** It is stored in one step with the position that passes it. */
  post(letter: DeadLetter): void {
    const { maxDeadLetters } = this.context.settings;
    if (this.letters.push(letter) >= 2 * maxDeadLetters) this.letters = this.letters.slice(-maxDeadLetters);
  }

  async run(): Promise<void> {
    const { signal } = this.reading;
    const { lost } = this.tenure;
    this.pins.set(this.bookmarks());
    const recording = this.keepRecords();
    try {
      await Promise.race([recording, ...this.readers.map((reader) => reader.run(signal))]);
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      this.halt();
      await recording.finally(() =>
        this.pins.leave(async ({ presence }) => lost.aborted || presence.report()),
      );
    }
  }

  /** The lease is kept until the calls have ended, so that no other replica makes one at the same time. */
  private async keepRecords(): Promise<void> {
    const { signal } = this.reading;
    const { lost } = this.tenure;
    const { subscriber } = this.setup;
    for (await pause(LOOK, signal); !signal.aborted; await pause(LOOK, signal)) await this.record();
    const deadline = performance.now() + LOOP_PATIENCE;
    const isBusy = (): boolean => subscriber.calling || (subscriber.looping && performance.now() < deadline);
    for (let isLast = false; !isLast; await pause(isLast ? 0 : 5, lost)) {
      isLast = !isBusy() || this.context.registry.closed;
      await this.record();
    }
  }

  private bookmarks(): Map<string, Bookmark> {
    const places = parsePositions(this.setup.subscriber.finishedPosition) as ParsedPosition[];
    return new Map(
      this.readers.map((reader) => {
        const { name } = reader.entry;
        return [name, reader.bookmarkAt(places.find(({ topic }) => topic === name) as ParsedPosition)];
      }),
    );
  }

  private async record(): Promise<void> {
    const { store, settings } = this.context;
    const { group, directory } = this.setup;
    const { tenure } = this;
    tenure.lost.throwIfAborted();
    const bookmarks = this.bookmarks();
    const value = encodeBookmarks(bookmarks);
    const max = settings.maxDeadLetters;
    const letters = this.letters.splice(0).slice(-max);
    if (value !== this.stored || letters.length > 0) {
      const dead = letters.length > 0 ? { group, letters, max } : undefined;
      const write = (): Promise<boolean> => store.directory.record(tenure.lease, value, dead);
      if (!(await persist(write, tenure.lost, directory.poke))) tenure.lose();
      tenure.lost.throwIfAborted();
      this.stored = value;
    }
    // Even if they have not moved: another subscriber of the group may have joined here, and left the pins to expire.
    this.pins.set(bookmarks);
  }
}
