import {
  RingsideError,
  type SchemaSpec,
  type TopicDefinition,
  type ViewDefinition,
} from '../../../data/src/index.js';
import type { Subscriber } from '../../../delivery/src/index.js';
import type { PlannedView } from '../../../sql/src/index.js';
import type { TopicShape } from '../../../sql/src/runtime.js';
import { compileOrder, type ViewSpec } from '../../../views/src/index.js';
import { Lifecycle } from '../component.js';
import { Entry, type Surroundings } from '../entry.js';
import type { ResolvedSettings } from '../settings.js';
import { ViewGauges } from './view-gauges.js';

/** How long a dropped view may go on with what was written before. A DROP is also the way to end a runaway join. */
const DROP_GRACE = 1000;

export type ViewBackpressure = 'block' | 'drop' | 'detach';

/** A view as it was asked for, checked and planned. */
export interface ViewDraft {
  readonly sql: string;
  readonly planned: PlannedView;
  readonly bootstrap: boolean;
  readonly backpressure: ViewBackpressure;
  readonly retention?: number;
  readonly definition?: ViewDefinition;
}

export function viewSchema({ name, fields, visible, key }: TopicShape): SchemaSpec {
  const columns = fields.map(({ name: column, type, nullable, precision, scale = 0 }) => ({
    name: column,
    type: `${type}${type === 'numeric' && precision ? `(${precision},${scale})` : ''}${nullable ? '?' : ''}`,
  }));
  return { kind: 'view', name, columns, visible, key };
}

function comparable({ sql, columns, retention, bootstrap, backpressure }: ViewDefinition): string {
  return JSON.stringify([sql, columns, retention, bootstrap, backpressure]);
}

function hasWatermark({ topic, inputs }: Entry): boolean {
  return topic.log.watermark > -Infinity || inputs.some(hasWatermark);
}

export class ViewEntry extends Entry {
  readonly lifecycle = new Lifecycle();
  readonly gauges: ViewGauges;
  /** The thread that holds its operators' state: a worker's number, or 0 for the app's own. */
  thread: number | undefined;
  /** It has no state that can be trusted, and must start from its inputs' current rows. */
  stale = true;
  /** Whether it has ever started, so that its table holds rows that a new start must put right. */
  started = false;
  private readonly cancelled = new Int32Array(new SharedArrayBuffer(4));
  private attempted = false;
  private cancelTimer: NodeJS.Timeout | undefined;
  /** When its thread has lately died. */
  deaths: number[] = [];
  /** It has missed rows that nothing can bring back, such as those of an append-only input. */
  lostRows: boolean;
  /** It has skipped changes of a keyed input, and has not been rebuilt since. */
  outOfDate = false;

  constructor(
    /** Unlike its name, this is never used again. */
    readonly id: number,
    readonly draft: ViewDraft,
    settings: ResolvedSettings,
    inputs: readonly Entry[],
    private readonly surroundings: Surroundings,
    private readonly onStopped: () => void,
  ) {
    const { shape, order, writtenOrder } = draft.planned.plan;
    super(viewSchema(shape), settings, inputs, surroundings);
    if (order.length > 0)
      this.topic.order = { keys: order, written: writtenOrder, compare: compileOrder(shape.fields, order) };
    this.lostRows = inputs.some((input) => input instanceof ViewEntry && input.lostRows);
    this.lifecycle.onMove = () => {
      if (this.lifecycle.state === 'stopped') this.gauges.flush();
      if (!this.dropped) surroundings.events.report(this, this.lifecycle);
    };
    this.gauges = new ViewGauges(this, surroundings.logger, (error) => this.stop(error));
  }

  get spec(): ViewSpec {
    const { planned, bootstrap } = this.draft;
    return {
      plan: planned.plan,
      bootstrap,
      maxStateBytes: this.settings.maxStateBytes,
      cancelled: this.cancelled,
    };
  }

  /** Whether its rows may differ from its query's. */
  get incomplete(): boolean {
    return this.lostRows || this.outOfDate || this.lifecycle.state === 'error';
  }

  matches(definition: TopicDefinition): boolean {
    const own = this.draft.definition;
    return definition.kind === 'view' && own !== undefined && comparable(own) === comparable(definition);
  }

  override drop(): void {
    super.drop();
    this.cancelTimer = setTimeout(() => Atomics.store(this.cancelled, 0, 1), DROP_GRACE).unref();
  }

  override dispose(): void {
    clearTimeout(this.cancelTimer);
    this.lifecycle.moveTo('stopped');
  }

  /** It is about to start from its inputs' current rows, and from all that the `replayed` sources have ever had. */
  restart(replayed: readonly Entry[]): void {
    const lost = this.attempted && !this.canRecover(replayed);
    if (lost) for (const entry of this.family()) if (entry instanceof ViewEntry) entry.lostRows = true;
    this.attempted = true;
    this.stale = false;
  }

  /** Stops it at its manager's wish. What has been written by then still reaches it. */
  pause(): void {
    if (this.lifecycle.state === 'error') return;
    this.lifecycle.moveTo('stopped');
    this.outOfDate = true;
  }

  /** After `pause` or `stop`, has the next deployment build it again. */
  resume(): void {
    Atomics.store(this.cancelled, 0, 0);
    this.stale = true;
    this.outOfDate = this.started;
    this.deaths = [];
    this.lifecycle.restart();
  }

  /** Stops it with an error, and the views built on it. Its table keeps the rows that it has. It may be called in a write. */
  stop(error: Error): void {
    if (!this.lifecycle.fail(error)) return;
    Atomics.store(this.cancelled, 0, 1);
    const { logger, scheduler } = this.surroundings;
    const notice = new RingsideError(
      'STOPPED',
      `View "${this.name}" has stopped: ${error.message}`,
      { view: this.name },
      { cause: error },
    );
    const topics = [this, ...[...this.readers].filter(({ kind }) => kind === 'sink')].map(
      ({ topic }) => topic,
    );
    scheduler.defer(() => {
      logger.error(notice.message, error instanceof RingsideError ? undefined : error.stack);
      for (const { reader } of topics.flatMap(({ feed }) => feed.cursors()))
        (reader as Partial<Subscriber>).warn?.(notice);
    });
    const cause = new RingsideError('STOPPED', `It reads "${this.name}", which has stopped.`, {
      view: this.name,
    });
    for (const reader of this.readers) if (reader instanceof ViewEntry) reader.stop(cause);
    this.onStopped();
  }

  private canRecover(replayed: readonly Entry[]): boolean {
    const { started, inputs, topic, draft } = this;
    if (!started)
      return inputs.every(
        (input) =>
          input.kind === 'view' || replayed.includes(input) || (input.topic.schema.keyed && draft.bootstrap),
      );
    // Tables do not say which of their changes came late.
    const judgesLateness = draft.planned.plan.nodes.some((node) =>
      node.kind === 'aggregate' ? node.window?.progress : node.kind === 'join' && node.bounds,
    );
    return (
      draft.bootstrap &&
      topic.schema.keyed &&
      inputs.every((input) => input.topic.schema.keyed) &&
      !(judgesLateness && hasWatermark(this))
    );
  }
}
