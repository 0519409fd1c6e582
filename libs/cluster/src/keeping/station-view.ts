import { DEFAULT_SETTINGS, type ViewSpec, type WiredView } from '../../../core/src/replicating.js';
import { Schema, type RingsideError } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { lanesIn } from '../deploying/columns.js';
import { RowCodec } from '../format/arrow-rows.js';
import type { Target, ViewReading } from '../format/commits.js';
import type { StoredView } from '../format/manifest.js';

/** A stored view while a keeper runs it. What it makes goes to Redis, so it never waits for a subscriber. */
export class StationView implements WiredView, Target {
  readonly name: string;
  readonly settings: WiredView['settings'];
  readonly topic: WiredView['topic'];
  readonly spec: ViewSpec;
  readonly codec: RowCodec;
  /** The last from its thread, and the last that the stream has. */
  reading: ViewReading | undefined = undefined;
  published: ViewReading | undefined = undefined;
  /** What it has made since its results were last taken. */
  bytes = 0;
  private readonly cancelled = new Int32Array(new SharedArrayBuffer(4));
  private readonly watchers = new Set<() => void>();

  /** `inputs` are as they are stored now. */
  constructor(
    readonly id: number,
    readonly stored: StoredView,
    inputs: readonly Schema[],
    private readonly context: Context,
  ) {
    const { plan, bootstrap, maxStateBytes } = stored;
    const schema = new Schema(stored.spec);
    const { waitStrategy } = context.catalog.get(schema.name)?.settings ?? DEFAULT_SETTINGS;
    const settings = (this.settings = { ...DEFAULT_SETTINGS, waitStrategy });
    const lanes = inputs.map((input, n) => lanesIn(new Schema(stored.inputs[n].spec), input));
    this.name = schema.name;
    this.codec = new RowCodec(schema);
    this.spec = { plan, bootstrap, maxStateBytes, lanes, cancelled: this.cancelled };
    const feed = {
      hasRoom: () => true,
      room: () => ({ rows: settings.capacity, bytes: settings.maxBytes }),
      moved: () => this.moved(),
      watch: (watcher: () => void) => (this.watchers.add(watcher), () => void this.watchers.delete(watcher)),
    };
    this.topic = { schema, settings, held: false, stateIsFull: false, feed };
  }

  get waitStrategy(): WiredView['waitStrategy'] {
    return this.settings.waitStrategy;
  }

  get hasStopped(): boolean {
    return this.reading?.error !== undefined;
  }

  /** Its size changes with nearly every commit, so that is told only now and then. */
  get hasNews(): boolean {
    const { reading: now, published: then } = this;
    if (!now || !then) return now !== undefined;
    const hasGrown = Math.abs(now.stateBytes - then.stateBytes) > then.stateBytes / 16;
    return (
      hasGrown ||
      now.lateRows !== then.lateRows ||
      now.failedRows !== then.failedRows ||
      !now.error !== !then.error
    );
  }

  /** Renews its thread's credit. */
  moved(): void {
    if (this.watchers.size > 0)
      this.context.scheduler.defer(() => this.watchers.forEach((watcher) => watcher()));
  }

  /** The first error stands. */
  read(reading: Omit<ViewReading, 'life' | 'build'>): void {
    const { life, build } = this.stored;
    const { stateBytes, lateRows, failedRows, lastFailure } = reading;
    this.reading = {
      life,
      build,
      stateBytes,
      lateRows,
      failedRows,
      lastFailure,
      error: this.reading?.error ?? reading.error,
    };
    if (this.hasStopped) this.cancel();
  }

  stop({ code, message }: RingsideError): void {
    this.read({ stateBytes: 0, lateRows: 0, failedRows: 0, ...this.reading, error: { code, message } });
  }

  /** Ends even a step that is under way. */
  cancel(): void {
    Atomics.store(this.cancelled, 0, 1);
  }
}
