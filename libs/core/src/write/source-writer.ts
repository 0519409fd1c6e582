import {
  arrowColumns,
  badWrite,
  flag,
  parseOptions,
  preview,
  toTimestamp,
  type Part,
  type Rows,
  type Stager,
} from '../../../data/src/index.js';
import { Pace, type Scheduler } from '../../../delivery/src/index.js';
import type { Destination } from './destination.js';
import type { Gate, Writer } from './gate.js';
import { Source } from './source.js';

const WRITE_RULES = { wait: flag };

export function stageWatermark({ schema }: Stager, time: unknown): number {
  const watermark = toTimestamp(time);
  if (watermark !== undefined) return watermark;
  throw badWrite(
    schema,
    {},
    `a watermark is epoch milliseconds, a Date or an ISO 8601 string, not ${preview(time)}.`,
  );
}

/** The one implementation of `Source`, on any thread. */
export class SourceWriter extends Source {
  readonly name: string;
  readonly writer: Writer;
  private readonly destination: Destination;
  /** There while this writer is turned away, though others may not be. */
  refusal: (() => Error) | undefined = undefined;
  private readonly pace: Pace;
  private readonly made = Promise.resolve();

  constructor(
    readonly gate: Gate,
    private readonly scheduler: Scheduler,
    patient: boolean,
  ) {
    super();
    this.name = gate.name;
    this.writer = { patient, waiting: 0 };
    this.destination = gate.destination;
    this.pace = new Pace(scheduler);
  }

  tryPush(row: unknown): boolean {
    const { gate, destination } = this;
    if (this.refusal) throw this.refusal();
    if (gate.waiting > 0) gate.admit();
    if (gate.waiting === 0) return destination.tryRow(row);
    destination.stager.row(row);
    return false;
  }

  push(rows: unknown, options?: unknown): Promise<void> {
    try {
      if (this.refusal) throw this.refusal();
      const single = options === undefined && this.gate.waiting === 0 && !Array.isArray(rows);
      if (single && this.destination.tryRow(rows)) return this.paced(1);
      return this.submitRows(this.destination.stager.rows(rows), true, options);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  async pushColumns(columns: unknown, options?: unknown): Promise<void> {
    await this.submitRows(this.destination.stager.columns(columns), true, options);
  }

  async pushArrow(data: unknown, options?: unknown): Promise<void> {
    await this.pushColumns(arrowColumns(this.destination.stager.schema, data), options);
  }

  async delete(keys: unknown, options?: unknown): Promise<void> {
    await this.submitRows(this.destination.stager.keys(keys), false, options);
  }

  async advanceWatermark(time: unknown, options?: unknown): Promise<void> {
    const topic = this.destination;
    await this.submit({ topic, watermark: stageWatermark(topic.stager, time) }, false, options);
  }

  /** Refuses the source's waiting writes, and this writer's later ones. */
  giveUp(reason: Error): void {
    this.refusal = () => reason;
    this.gate.refuse(reason, true);
  }

  /** A loop that awaits resolved promises would starve the event loop, so now and then one takes a turn of it. */
  paced(rows: number): Promise<void> {
    // Every one until then, since a caller may await only some.
    return this.pace.spend(rows) || this.scheduler.overdue
      ? (this.destination.nextTurn?.() ?? this.scheduler.nextTurn())
      : this.made;
  }

  private submitRows(rows: Rows, adds: boolean, options: unknown): Promise<void> {
    return this.submit(rows.end > rows.start ? { topic: this.destination, rows } : undefined, adds, options);
  }

  private submit(part: Part<Destination> | undefined, adds: boolean, options: unknown): Promise<void> {
    const { gate } = this;
    const wait =
      options === undefined || (parseOptions(`Source "${this.name}"`, options, WRITE_RULES).wait ?? true);
    if (this.refusal) throw this.refusal();
    this.destination.assertOpen(adds);
    if (!part) return this.paced(1);
    const commit = { parts: [part] };
    return (
      (wait ? gate.submit(commit, [gate], this.writer) : gate.submitNow(commit)) ??
      this.paced(part.rows?.end ?? 1)
    );
  }
}
