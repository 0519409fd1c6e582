import type { Chunk } from '../../../data/src/index.js';
import type { Scheduler, Stall, Topic } from '../../../delivery/src/index.js';
import { sourceInput } from '../../../sql/src/index.js';
import type { SourceTime } from '../../../views/src/index.js';
import type { Entry } from '../entry.js';
import { SourceEntry } from '../source-entry.js';
import type { LocalSequencer } from '../write/local.js';
import { Intake, SheddingIntake, stallOf, type Shedding } from './intake.js';
import { Journal } from './journal.js';
import type { StationSetup } from './protocol.js';
import { Results } from './results.js';
import type { Runtime, Wiring } from './runtime.js';
import type { ViewEntry } from './view-entry.js';

export interface CircuitServices {
  readonly scheduler: Scheduler;
  readonly sequencer: LocalSequencer;
  /** Asks for stale views to be started again. */
  readonly redeploy: () => void;
}

/** Node fires a longer timer at once. */
const MAX_TIMER = 2 ** 31 - 1;

export function timeOf(
  { name, topic, eventTime }: Pick<SourceEntry, 'name' | 'topic' | 'eventTime'>,
  fromStart: boolean,
): SourceTime {
  const { schema, log } = topic;
  const { shape } = sourceInput(schema, eventTime?.spec.column);
  const watermark = fromStart ? -Infinity : Math.max(log.watermark, eventTime?.watermark ?? -Infinity);
  if (!eventTime) return { name, shape, watermark, writtenAt: 0 };
  const column = schema.columns.findIndex((each) => each.name === eventTime.spec.column);
  const latest = fromStart ? -Infinity : eventTime.latest;
  return {
    name,
    shape,
    watermark,
    writtenAt: eventTime.writtenAt,
    eventTime: { ...eventTime.spec, column, latest },
  };
}

/** Adds a table's rows to a journal's seed. */
export function seedRows(journal: Journal, topic: Topic): void {
  for (const rows of topic.currentRows()) {
    // A table has no lanes for the old rows of updates, and nothing will read them.
    const chunk = [...rows.chunk, ...rows.chunk.slice(1)] as unknown as Chunk;
    journal.seed.parts.push({ topic: topic.name, rows: { ...rows, chunk } });
  }
}

/**
 * One set of views that share sources, from the moment at which it is made until a change to the set retires it. It
 * records from that moment on, and its views take up the journal once they have finished that of their last circuit.
 */
export class Circuit {
  readonly journal: Journal;
  readonly sources: readonly SourceEntry[];
  /** Those that start from their inputs' rows as of that moment. */
  readonly fresh: readonly ViewEntry[];
  private readonly times: readonly SourceTime[];
  private readonly now: number;
  private readonly intakes: readonly Intake[];
  private readonly unfollow: readonly (() => void)[];
  private readonly shedding: Shedding;
  private results: readonly Results[] = [];
  private wiring: Wiring | undefined;
  /** The parcels that every station has finished. Infinity if it has none left. */
  private done = 0;
  private forcedTo = 0;
  private waiters: { readonly count: number; readonly resolve: () => void }[] = [];
  private timer: { readonly at: number; readonly cancel: () => void } | undefined;
  /** The parcels up to the last clock commit. */
  private tickedTo = 0;
  private recording = true;
  /** Results keep it. Made within `open`, it would keep all the views of that deployment, dropped or not. */
  private readonly onProgress = (): void => this.progressed();

  constructor(
    readonly views: readonly ViewEntry[],
    private readonly services: CircuitServices,
  ) {
    const { scheduler, sequencer } = services;
    const lossless = views[0].draft.backpressure === 'block';
    this.now = scheduler.clock.now();
    this.journal = new Journal(scheduler.clock, () => this.wiring?.wake());
    this.sources = [...new Set(views.flatMap(({ inputs }) => inputs))].filter(
      (entry) => entry instanceof SourceEntry,
    );
    this.fresh = views.filter(({ stale }) => stale);
    // What was written while the app was starting is news to its views, as it is to its handlers.
    const replayed = this.sources.filter(({ hold, followed }) => hold && !followed);
    for (const view of this.fresh) view.restart(replayed);
    const shedding = (this.shedding = {
      transaction: 0,
      skips: false,
      awaitsRebuild: false,
      rebuild: () => this.rebuild(),
    });
    this.intakes = this.sources.map((source) =>
      lossless
        ? new Intake(source, this.journal, sequencer, views)
        : new SheddingIntake(source, this.journal, sequencer, views, shedding),
    );
    this.times = this.sources.map((source, n) => {
      const replays = replayed.includes(source);
      if (replays) this.intakes[n].replay();
      else this.seedFrom(source);
      if (lossless) source.circuits.add(this);
      return timeOf(source, replays);
    });
    const passOn = (): void => this.sources.forEach(({ topic }) => topic.feed.moved());
    this.unfollow = [
      ...this.sources.map(({ topic }, n) => topic.feed.follow(this.intakes[n])),
      ...views.map(({ topic }) => topic.feed.watch(passOn)),
    ];
  }

  get idle(): boolean {
    return this.done >= this.journal.added;
  }

  /** The changes of its sources that its views have yet to finish. */
  get lag(): number {
    return this.sources.reduce((sum, { name }) => sum + this.journal.backlogOf(name).rows, 0);
  }

  stall(): Stall | undefined {
    return this.idle ? undefined : stallOf(this.views);
  }

  /** Starts these views on their threads, and resolves once they have taken the seed. The others are left out. */
  open(runtime: Runtime, placed: ReadonlyMap<ViewEntry, StationSetup['views'][number]>): Promise<void> {
    const { scheduler } = this.services;
    const views = this.views.filter((view) => placed.has(view));
    const older = views.filter((view) => !this.fresh.includes(view) && this.seedFrom(view));
    const stations = [...new Set(views.map(({ thread }) => thread as number))].map((thread) => {
      const own = views.filter((view) => view.thread === thread);
      const fresh = this.fresh.filter((view) => own.includes(view));
      const setup = {
        views: own.flatMap((view) => placed.get(view) ?? []),
        sources: this.times,
        now: this.now,
      };
      return {
        thread,
        setup,
        results: new Results(own, fresh, this.journal, scheduler, this.onProgress),
      };
    });
    this.results = stations.map(({ results }) => results);
    if (stations.length > 0) this.wiring = runtime.wire(this.journal, [...this.sources, ...older], stations);
    this.wiring?.force(this.forcedTo);
    this.progressed();
    return this.reached(1);
  }

  /** Resolves once all that has been recorded is in the views' topics. */
  caughtUp(): Promise<void> {
    return this.reached(this.journal.added);
  }

  /** Has the views finish what has been recorded, whether or not their subscribers have room. */
  hurry(): void {
    if (this.idle || this.forcedTo === this.journal.added) return;
    this.forcedTo = this.journal.added;
    this.wiring?.force(this.forcedTo);
  }

  stopRecording(): void {
    this.recording = false;
    this.timer?.cancel();
    for (const unfollow of this.unfollow) unfollow();
    if (this.shedding.awaitsRebuild) for (const view of this.views) view.stale = true;
  }

  /** After this the views' topics and state are as of the moment at which it stopped recording. */
  async retire(): Promise<void> {
    this.hurry();
    await this.caughtUp();
    await this.wiring?.close();
    for (const source of this.sources) source.circuits.delete(this);
  }

  /** Adds a table's rows to the seed, if a fresh view starts from them, and answers whether one does. */
  private seedFrom(entry: Entry): boolean {
    if (!this.fresh.some(({ inputs, draft }) => draft.bootstrap && inputs.includes(entry))) return false;
    seedRows(this.journal, entry.topic);
    return true;
  }

  private reached(count: number): Promise<void> {
    if (this.done >= count) return Promise.resolve();
    return new Promise((resolve) => this.waiters.push({ count, resolve }));
  }

  private progressed(): void {
    const { journal, results } = this;
    this.done = Math.min(...results.map(({ done }) => done));
    if (this.done < Infinity) journal.finish(this.done);
    this.wiring?.wake();
    if (this.recording) {
      for (const intake of this.intakes) intake.progressed();
      // One that has yet to take the last clock commit needs no other.
      this.setTimer(Math.min(...results.map(({ done, due }) => (done < this.tickedTo ? Infinity : due))));
    }
    if (!this.waiters.some(({ count }) => count <= this.done)) return;
    this.services.scheduler.expectMicrotasks();
    for (const { count, resolve } of this.waiters) if (count <= this.done) resolve();
    this.waiters = this.waiters.filter(({ count }) => count > this.done);
  }

  /** Time reaches views only as commits, so their results follow from the journal alone. */
  private setTimer(at: number): void {
    if (at >= (this.timer?.at ?? Infinity)) return;
    const { clock } = this.services.scheduler;
    const tick = (): void => {
      this.timer = undefined;
      this.journal.addTick();
      this.tickedTo = this.journal.added;
    };
    this.timer?.cancel();
    this.timer = {
      at,
      cancel: clock.after(Math.max(0, Math.min(MAX_TIMER, Math.ceil(at - clock.now()))), tick, false),
    };
  }

  private rebuild(): void {
    for (const view of this.views) view.stale = true;
    this.services.redeploy();
  }
}
