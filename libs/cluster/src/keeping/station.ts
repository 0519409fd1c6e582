import {
  Journal,
  seedRows,
  tagAfter,
  timeOf,
  tooLarge,
  type Passage,
  type Report,
  type StationResults,
  type Wiring,
} from '../../../core/src/replicating.js';
import {
  MAX_COMMIT_BYTES,
  ownRows,
  RingsideError,
  type Commit,
  type Schema,
} from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { stampOrigin, type Draft, type Progress, type ViewReading } from '../format/commits.js';
import { viewsOf } from '../format/manifest.js';
import type { Fold } from '../reading/fold.js';
import type { TopicFold } from '../reading/topic-fold.js';
import { Pulse } from '../waiting.js';
import { StationView } from './station-view.js';
import type { ViewThreads } from './view-threads.js';

export interface StationSetup {
  /** The sources, as of the entry from which the views go on, and the views' own rows, with all results so far. */
  readonly inputs: Fold;
  readonly outputs: Fold;
  /** By build. A view that has none starts from its inputs' rows. */
  readonly states: ReadonlyMap<string, Uint8Array>;
  readonly now: number;
  readonly thread: number;
  /** Stops all its views before their first step. */
  readonly stoppedBy: RingsideError | undefined;
}

/** Runs the views of one manifest on the commits of `inputs`, and collects what they make. */
export class Station implements StationResults {
  readonly views: readonly StationView[];
  /** When it needs a tick. */
  due = Infinity;
  private drafts: Draft<StationView>[] = [];
  private readonly journal: Journal;
  private readonly wiring: Wiring | undefined;
  private readonly pulse = new Pulse();
  /** Until the seed is done, the fresh views that have had an earlier build. Their first rows replace that one's. */
  private rebuilt: readonly StationView[];

  constructor(
    private readonly setup: StationSetup,
    private readonly threads: ViewThreads,
    private readonly context: Context,
  ) {
    const { inputs, states, now, thread } = setup;
    const schemas = new Map<string, Schema>(
      Array.from(inputs.topics, ([name, { topic }]) => [name, topic.schema]),
    );
    this.views = viewsOf(inputs.manifest).map((stored) => {
      const view = new StationView(
        threads.nextId(),
        stored,
        stored.plan.inputs.map((name) => schemas.get(name) as Schema),
        context,
      );
      const { reading } = this.rowsOf(view) ?? {};
      schemas.set(view.name, view.topic.schema);
      if (reading?.build === stored.build) view.read((view.published = reading));
      if (setup.stoppedBy) view.stop(setup.stoppedBy);
      return view;
    });
    const journal = (this.journal = new Journal({ now: () => inputs.time }, () => this.wiring?.wake()));
    const fresh = this.views.filter(({ stored }) => !states.has(stored.build));
    const isSeed = (name: string): boolean =>
      fresh.some(({ spec }) => spec.bootstrap && spec.plan.inputs.includes(name));
    const sources = [...inputs.topics.values()].filter(({ name }) =>
      this.views.some(({ spec }) => spec.plan.inputs.includes(name)),
    );
    const older = this.views
      .filter((view) => !fresh.includes(view) && isSeed(view.name))
      .flatMap((view) => this.rowsOf(view) ?? []);
    this.rebuilt = fresh.filter((view) => this.rowsOf(view)?.reading !== undefined);
    for (const { name, topic } of [...sources, ...older]) if (isSeed(name)) seedRows(journal, topic);
    for (const source of inputs.topics.values())
      source.follower = sources.includes(source) ? this.intakeOf(source) : undefined;
    if (this.views.length === 0) return;
    const views = this.views.map(({ id, spec, stored }) => ({ id, spec, saved: states.get(stored.build) }));
    const times = sources.map((source) => timeOf(source, false));
    const topics = [...sources, ...older].map(({ name, topic }) => ({
      name,
      topic,
      settings: this.views[0].settings,
    }));
    this.wiring = threads.runtime.wire(journal, topics, [
      { thread, setup: { views, sources: times, now }, results: this },
    ]);
  }

  tick(): void {
    if (this.wiring) this.journal.addTick();
  }

  /** Resolves once the views have had all that `inputs` has, with what they have made since the last call. */
  async finish(
    signal: AbortSignal,
  ): Promise<{ drafts: Draft<StationView>[]; readings: Progress['readings'] }> {
    const { journal, views } = this;
    if (this.wiring) await this.pulse.until(() => journal.done === journal.added, signal);
    for (const view of views) this.weigh(view);
    this.stopReadersOfStopped();
    const drafts = this.drafts;
    const news = views.filter(({ hasNews }) => hasNews);
    this.drafts = [];
    return {
      drafts,
      readings:
        news.length > 0
          ? news.map(({ name, reading }) => [name, reading as ViewReading] as const)
          : undefined,
    };
  }

  /** The stream has the readings that `finish` last gave. */
  published(): void {
    for (const view of this.views) if (view.hasNews) view.published = view.reading;
  }

  /** Call it after `finish`. It gives nothing if the thread has died. */
  async save(): Promise<Map<string, Uint8Array> | undefined> {
    const { views } = this;
    const states =
      views.length > 0
        ? await this.threads.runtime.save(
            this.setup.thread,
            views.map(({ id }) => id),
          )
        : [];
    return states.length < views.length
      ? undefined
      : new Map(views.map(({ stored }, n) => [stored.build, states[n]]));
  }

  async close(): Promise<void> {
    if (!this.wiring) return;
    for (const view of this.views) view.cancel();
    await this.wiring.close();
    this.threads.runtime.forget(
      this.setup.thread,
      this.views.map(({ id }) => id),
    );
  }

  write({ parts, silent }: Commit<StationView>, passage?: Passage): void {
    const tag = passage && tagAfter(this.journal, passage);
    const own = parts.flatMap(({ topic: view, rows }) => {
      view.moved();
      if (!rows || view.hasStopped) return [];
      if ((view.bytes += rows.bytes) <= MAX_COMMIT_BYTES)
        return { target: view, runs: [ownRows(view.topic.schema.rows, rows)] };
      this.dropRowsOf(view);
      view.stop(
        new RingsideError(
          'LIMIT_EXCEEDED',
          'It made more than 512 MiB of changes at once, which Redis cannot take.',
        ),
      );
      return [];
    });
    const written = tag?.stamps && tag.stamps.written + stampOrigin();
    const remarks = silent || tag ? { silent: silent || undefined, metadata: tag?.text, written } : undefined;
    const rest = own.filter(({ target }) => !this.rebuilt.includes(target));
    if (rest.length > 0) this.drafts.push({ parts: rest, remarks });
    this.replace(own);
  }

  report({ done, due = Infinity, readings }: Report): void {
    for (const reading of readings) this.views[reading.view].read(reading);
    this.replace([]);
    this.due = due;
    this.journal.finish(done);
    this.wiring?.wake();
    this.pulse.fire();
    this.context.scheduler.expectMicrotasks();
  }

  /** Whoever has taken its thread hears of a death. */
  abandon(): void {}

  /** Subscribers get the difference. An append-only view would only repeat itself, so it gives nothing. */
  private replace(parts: Draft<StationView>['parts']): void {
    const views = this.rebuilt.filter(({ topic, hasStopped }) => topic.schema.keyed && !hasStopped);
    this.rebuilt = [];
    if (views.length === 0) return;
    this.drafts.push({
      parts: views.map((target) => ({
        target,
        runs: parts.filter((part) => part.target === target).flatMap(({ runs }) => runs),
      })),
      remarks: { replaced: views.map(({ name }) => name) },
    });
  }

  private dropRowsOf(view: StationView): void {
    this.drafts = this.drafts.map((draft) => ({
      ...draft,
      parts: draft.parts.filter(({ target }) => target !== view),
    }));
  }

  /** Its thread knows the size of its operators' state, but not that of its table. */
  private weigh(view: StationView): void {
    const { maxStateBytes, build } = view.stored;
    const { inputs, outputs } = this.setup;
    const rows = this.rowsOf(view);
    view.bytes = 0;
    // The table may still be an earlier build's, and during a replay it is ahead of the state.
    if (view.hasStopped || rows?.reading?.build !== build || outputs.computedTo > inputs.applied) return;
    if ((view.reading?.stateBytes ?? 0) + rows.topic.tableBytes >= maxStateBytes)
      view.stop(tooLarge(view.name, maxStateBytes));
  }

  /** The thread learns of a stop that was decided here only at the view's next step, and there may be none. */
  private stopReadersOfStopped(): void {
    const stopped = new Set<string>();
    for (const view of this.views) {
      const input = view.spec.plan.inputs.find((name) => stopped.has(name));
      if (input !== undefined)
        view.stop(new RingsideError('STOPPED', `It reads "${input}", which has stopped.`));
      if (view.hasStopped) stopped.add(view.name);
    }
  }

  private rowsOf({ name, stored }: StationView): TopicFold | undefined {
    const topic = this.setup.outputs.topics.get(name);
    return topic?.stored.life === stored.life ? topic : undefined;
  }

  private intakeOf(source: TopicFold): TopicFold['follower'] {
    const { journal } = this;
    const { sequencer } = this.setup.inputs;
    const { name } = source;
    return {
      changed: (changes, time, silent, tag) =>
        journal.addChanges(name, changes, time, silent, sequencer.transaction, tag),
      watermarked(time, tag) {
        if (time > (source.eventTime?.watermark ?? -Infinity))
          journal.addWatermark(name, time, sequencer.transaction, tag);
      },
    };
  }
}
