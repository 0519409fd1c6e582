import {
  arrowColumns,
  badWrite,
  flag,
  metadataText,
  parseOptions,
  preview,
  toTimestamp,
  type Note,
  type Part,
  type Rows,
  type Stager,
} from '../../../data/src/index.js';
import { Pace, stamp, type Scheduler } from '../../../delivery/src/index.js';
import type { Destination } from './destination.js';
import type { Gate, Writer } from './gate.js';
import { Source } from './source.js';

const TRY_RULES = { metadata: metadataText };
const WRITE_RULES = { wait: flag, ...TRY_RULES };

function noteOf(metadata: string | undefined, written: number | undefined): Note | undefined {
  return metadata === undefined && written === undefined ? undefined : { metadata, written };
}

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
  private readonly profileEvery: number;
  /** How many writes come before the next that is profiled. */
  private unprofiled = 0;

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
    this.profileEvery = gate.destination.settings.profile;
  }

  tryPush(row: unknown, options?: unknown): boolean {
    return options === undefined && this.profileEvery === 0
      ? this.tryPlain(row)
      : this.tryTagged(row, options);
  }

  push(rows: unknown, options?: unknown): Promise<void> {
    try {
      if (this.refusal) throw this.refusal();
      const written = this.sample();
      const single =
        options === undefined && written === undefined && this.gate.waiting === 0 && !Array.isArray(rows);
      if (single && this.destination.tryRow(rows)) return this.destination.stored?.() ?? this.paced(1);
      return this.submitRows(this.destination.stager.rows(rows), true, options, written);
    } catch (error) {
      return Promise.reject(error as Error);
    }
  }

  async pushColumns(columns: unknown, options?: unknown): Promise<void> {
    const written = this.sample();
    await this.submitRows(this.destination.stager.columns(columns), true, options, written);
  }

  async pushArrow(data: unknown, options?: unknown): Promise<void> {
    await this.pushColumns(arrowColumns(this.destination.stager.schema, data), options);
  }

  async delete(keys: unknown, options?: unknown): Promise<void> {
    const written = this.sample();
    await this.submitRows(this.destination.stager.keys(keys), false, options, written);
  }

  async advanceWatermark(time: unknown, options?: unknown): Promise<void> {
    const topic = this.destination;
    await this.submit(
      { topic, watermark: stageWatermark(topic.stager, time) },
      false,
      options,
      this.sample(),
    );
  }

  /** Counts a write, and gives the time if it is one to profile. */
  sample(): number | undefined {
    if (this.profileEvery === 0 || this.unprofiled-- > 0) return undefined;
    this.unprofiled = this.profileEvery - 1;
    return stamp();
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

  private tryPlain(row: unknown): boolean {
    const { gate, destination } = this;
    if (this.refusal) throw this.refusal();
    if (gate.waiting > 0) gate.admit();
    if (gate.waiting === 0) return destination.tryRow(row);
    destination.stager.row(row);
    return false;
  }

  private tryTagged(row: unknown, options: unknown): boolean {
    const { unprofiled } = this;
    const { metadata } = parseOptions(`Source "${this.name}"`, options, TRY_RULES);
    const note = noteOf(metadata, this.sample());
    const isMade = note ? this.tryNoted(row, note) : this.tryPlain(row);
    if (!isMade) this.unprofiled = unprofiled;
    return isMade;
  }

  private tryNoted(row: unknown, note: Note): boolean {
    const { gate, destination } = this;
    if (this.refusal) throw this.refusal();
    if (gate.waiting > 0) gate.admit();
    const rows = destination.stager.row(row);
    const hasRoom = gate.waiting === 0 && destination.hasRoom();
    destination.assertOpen(true);
    if (!hasRoom) return false;
    if (destination.tryNoted) return destination.tryNoted(rows, note);
    void gate.submitNow({ parts: [{ topic: destination, rows }], note });
    return true;
  }

  private submitRows(rows: Rows, adds: boolean, options: unknown, written?: number): Promise<void> {
    const part = rows.end > rows.start ? { topic: this.destination, rows } : undefined;
    return this.submit(part, adds, options, written);
  }

  private submit(
    part: Part<Destination> | undefined,
    adds: boolean,
    options: unknown,
    written?: number,
  ): Promise<void> {
    const { gate } = this;
    const given =
      options === undefined ? undefined : parseOptions(`Source "${this.name}"`, options, WRITE_RULES);
    const wait = given?.wait ?? true;
    if (this.refusal) throw this.refusal();
    this.destination.assertOpen(adds);
    if (!part) return this.paced(1);
    const commit = { parts: [part], note: noteOf(given?.metadata, written) };
    return (
      (wait ? gate.submit(commit, [gate], this.writer) : gate.submitNow(commit)) ??
      this.paced(part.rows?.end ?? 1)
    );
  }
}
