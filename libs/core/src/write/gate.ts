import { performance } from 'node:perf_hooks';
import { bytesOf, DELETE, KIND_MASK, ownRows, RingsideError, type Commit } from '../../../data/src/index.js';
import type { Stall } from '../../../delivery/src/index.js';
import type { Destination, Sequencer } from './destination.js';

/** The app, or one connector. */
export interface Writer {
  /** A connector's writes wait for as long as it takes. */
  readonly patient: boolean;
  /** How many of its writes wait. */
  waiting: number;
}

interface Write {
  readonly writer: Writer;
  readonly commit: Commit<Destination>;
  /** It waits in line at each of these. */
  readonly gates: readonly Gate[];
  readonly bytes: number;
  /** When it began to wait. A connector's write has no time-out, and no such time. */
  readonly since: number | undefined;
  readonly resolve: (result: Promise<void> | undefined) => void;
  readonly reject: (error: unknown) => void;
  readonly done: Promise<void>;
}

/** What a waiting write is taken to cost beside its rows. */
const WRITE_BYTES = 512;
/** However small `maxBytes` is, so many bytes of writes may wait. */
const MIN_WAITING_BYTES = 2 ** 20;

/** Admits one source's writes on one thread: at once while there is room, else in the order they came. */
export class Gate<D extends Destination = Destination> {
  /** How many writes wait. */
  waiting = 0;
  private line: (Write | undefined)[] = [];
  private bytes = 0;
  private unwatch?: () => void;
  private timer?: NodeJS.Timeout;

  constructor(
    readonly destination: D,
    private readonly sequencer: Sequencer,
  ) {}

  get name(): string {
    return this.destination.stager.schema.name;
  }

  /** `gates` are those of every source in the commit, this one among them. Gives no promise if it is made at once. */
  submit(commit: Commit<Destination>, gates: readonly Gate[], writer: Writer): Promise<void> | undefined {
    if (gates.every((gate) => gate.waiting === 0 && gate.destination.hasRoom())) return this.commit(commit);
    // One who awaits each write is not turned away for what others have put in line.
    if (writer.waiting > 0) for (const gate of gates) gate.assertLineHasRoom();
    writer.waiting++;
    const parts = commit.parts.map((part) =>
      part.rows ? { ...part, rows: ownRows(part.topic.stager.schema.rows, part.rows) } : part,
    );
    let settle!: Pick<Write, 'resolve' | 'reject'>;
    const done = new Promise<void>((resolve, reject) => (settle = { resolve, reject }));
    const bytes = bytesOf(commit) + WRITE_BYTES + (commit.note?.metadata?.length ?? 0);
    const since = writer.patient ? undefined : performance.now();
    const write = { writer, commit: { ...commit, parts }, gates, bytes, since, done, ...settle };
    for (const gate of gates) gate.enqueue(write);
    return done;
  }

  /** Commits ahead of the line, or throws. */
  submitNow(commit: Commit<Destination>): Promise<void> | undefined {
    if (this.destination.hasReserve()) return this.sequencer.commit(commit);
    throw this.full(
      'the reserve for writes with { wait: false } is full too. Raise its capacity, or write less.',
    );
  }

  /** Resolves once the writes that wait now have been made or refused. */
  async flushed(): Promise<void> {
    await Promise.allSettled(this.line.filter((write) => write !== undefined).map(({ done }) => done));
  }

  /** As `flushed`, but it gives up when a write of the app's would. */
  async flushedInTime(): Promise<void> {
    if (this.waiting === 0) return;
    const since = performance.now();
    let timer: NodeJS.Timeout | undefined;
    const stalled = new Promise<never>((_, reject) => {
      timer = setInterval(() => {
        const error = this.stalledSince(since);
        if (error) reject(error);
      }, this.destination.settings.slowSubscriberTimeout / 16);
    });
    await Promise.race([this.flushed(), stalled]).finally(() => clearInterval(timer));
  }

  readonly admit = (): void => {
    for (let write = this.first; write?.gates.every((gate) => gate.admits(write)); write = this.first) {
      for (const gate of write.gates) gate.dequeue();
      write.writer.waiting--;
      try {
        write.resolve(this.commit(write.commit));
      } catch (error) {
        write.reject(error);
      }
      // Each of the others has a new first write, and nothing else would tell it.
      for (const gate of write.gates) if (gate !== this) queueMicrotask(gate.admit);
    }
  };

  /** Refuses waiting writes: all of them, or only those that have a time-out. */
  refuse(error: Error, patientToo: boolean): void {
    const writes = this.line.filter((write) => write !== undefined);
    const refused = new Set(writes.filter((write) => patientToo || write.since !== undefined));
    for (const gate of new Set([...refused].flatMap((write) => write.gates))) gate.withdraw(refused);
    for (const write of refused) {
      write.writer.waiting--;
      write.reject(error);
    }
  }

  /** A source may have closed, or its table filled, since the commit was staged. */
  private commit(commit: Commit<Destination>): Promise<void> | undefined {
    for (const { topic, rows } of commit.parts)
      topic.assertOpen(rows !== undefined && (rows.chunk[0][rows.start] & KIND_MASK) !== DELETE);
    return this.sequencer.commit(commit);
  }

  private get first(): Write | undefined {
    return this.line[this.line.length - this.waiting];
  }

  private admits(write: Write | undefined): boolean {
    return this.first === write && this.destination.hasRoom();
  }

  private assertLineHasRoom(): void {
    if (this.bytes < Math.max(this.destination.settings.maxBytes, MIN_WAITING_BYTES)) return;
    throw this.full(
      `it is full, and ${this.waiting} writes are waiting already. Await writes, or raise maxBytes.`,
    );
  }

  private full(reason: string): RingsideError {
    const source = this.name;
    return new RingsideError('SOURCE_FULL', `Source "${source}": ${reason} Nothing was written.`, { source });
  }

  private enqueue(write: Write): void {
    this.line.push(write);
    this.waiting++;
    this.bytes += write.bytes;
    this.unwatch ??= this.destination.watch(this.admit);
    if (write.since === undefined) return;
    this.timer ??= setInterval(this.checkStall, this.destination.settings.slowSubscriberTimeout / 16);
  }

  private dequeue(): void {
    const at = this.line.length - this.waiting--;
    this.bytes -= this.line[at]?.bytes ?? 0;
    this.line[at] = undefined;
    // `shift` would move the whole of a long line each time.
    if (at >= this.waiting) this.line = this.line.slice(at + 1);
    this.rest();
  }

  private withdraw(writes: ReadonlySet<Write>): void {
    const staying = this.line.filter((write) => write !== undefined).filter((write) => !writes.has(write));
    this.line = staying;
    this.waiting = staying.length;
    this.bytes = staying.reduce((sum, write) => sum + write.bytes, 0);
    this.rest();
  }

  private rest(): void {
    if (this.waiting > 0) return;
    this.unwatch?.();
    clearInterval(this.timer);
    this.unwatch = this.timer = undefined;
  }

  private readonly checkStall = (): void => {
    const oldest = this.line.find((write) => write?.since !== undefined)?.since;
    const error = oldest === undefined ? undefined : this.stalledSince(oldest);
    if (error) this.refuse(error, false);
  };

  /** The error for one who has waited since then, if that is too long. */
  private stalledSince(since: number): RingsideError | undefined {
    const timeout = this.destination.settings.slowSubscriberTimeout;
    const obstacle = this.destination.obstacle?.();
    if (obstacle && performance.now() - Math.max(obstacle.since, since) >= timeout) return obstacle.error;
    // A write that waits behind a transaction is held up by whatever holds up any of the transaction's sources.
    const stall = this.first?.gates
      .map((gate) => gate.destination.stall())
      .find((found) => found !== undefined);
    if (!stall || performance.now() - Math.max(stall.since, since) < timeout) return undefined;
    return slowSubscriber(this.name, stall, timeout);
  }
}

function slowSubscriber(source: string, { cursor }: Stall, timeout: number): RingsideError {
  const { reader } = cursor;
  const advice = cursor.held
    ? 'Handlers start once every module has, and until then a source holds at most maxBytes. Raise it, or write later.'
    : reader.heldBackBy
      ? `Its ${reader.heldBackBy === 'demand' ? 'demand is used up: call request()' : 'throttle is long for its buffer: shorten it'}, or raise its bufferSize.`
      : `Speed it up, or give it backpressure 'drop-oldest'. If it is the one writing, it is waiting for itself: ` +
        'write with { wait: false }.';
  return new RingsideError(
    'SLOW_SUBSCRIBER',
    `Source "${source}" is full, and its subscriber "${reader.name}" made no progress for ${timeout} ms. ${advice} ` +
      'Nothing was written.',
    { source, subscriber: reader.name },
  );
}
