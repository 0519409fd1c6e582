import {
  COMMIT_END,
  compileRowCopier,
  DELETE,
  type Chunk,
  type RowCopier,
  type Rows,
} from '../../../data/src/index.js';
import type { TopicShape } from '../../../sql/src/runtime.js';
import { Emitter } from '../emitter.js';
import type { Emit } from '../operator.js';
import { inFixedOrder } from './fixed-order.js';
import { ALONE, Netting, REPLACED } from './netting.js';
import { WriteBuffer } from './write-buffer.js';

/** A step this long is netted as it goes, so that rows which cancel do not pile up. */
const LONG_STEP_ROWS = 65_536;
/** Memory that a larger step needed is let go afterwards. */
const KEPT_BYTES = 4 * 2 ** 20;

/** Nets each step's weighted rows into writes to the view's topic. */
export class Result {
  private readonly buffer: WriteBuffer;
  private readonly copyRow: RowCopier;
  private netting: Netting | undefined = undefined;
  private nextNetting = LONG_STEP_ROWS;
  private inPairs = false;
  private sorts = false;
  private readers: { readonly emit: Emit; readonly out: Emitter } | undefined = undefined;

  constructor(private readonly shape: TopicShape) {
    this.buffer = new WriteBuffer(shape);
    this.copyRow = compileRowCopier(0, this.buffer.layout.lanes.length);
  }

  get pending(): number {
    return this.buffer.stepStart;
  }

  /** What the step under way has put here. */
  get stepBytes(): number {
    return this.buffer.stepBytes;
  }

  /** `inPairs` is what `emitsPairs` says. `emit` is given each step's net change, an update as a pair, in a fixed order if it `sorts`. */
  attach(inPairs: boolean, emit: Emit | undefined, sorts = false): void {
    this.inPairs = inPairs;
    this.sorts = sorts;
    this.readers = emit && { emit, out: new Emitter(this.shape.fields, emit) };
  }

  push(chunk: Chunk, start: number, end: number): void {
    const { buffer } = this;
    if (this.inPairs && this.shape.key && !this.readers) buffer.appendNet(chunk, start, end);
    else buffer.append(chunk, start, end);
    if (buffer.used - buffer.stepStart < this.nextNetting) return;
    const fates = this.net();
    if (fates) buffer.keep(fates, REPLACED);
    this.nextNetting = Math.max(LONG_STEP_ROWS, 4 * (buffer.used - buffer.stepStart));
  }

  finish(): void {
    const { buffer, readers } = this;
    const { chunk, stepStart, used } = buffer;
    this.nextNetting = LONG_STEP_ROWS;
    const fates = this.net();
    if (fates) {
      if (readers) this.announce(fates, readers.out);
      buffer.keep(fates, ALONE);
      if (fates.length > 4 * LONG_STEP_ROWS) this.netting = undefined;
    } else if (this.sorts && readers && used > stepStart + 1) this.announceSorted(readers.out);
    else if (used > stepStart) readers?.emit(chunk, stepStart, used);
    if (buffer.used > stepStart) chunk[0][buffer.used - 1] |= COMMIT_END;
    buffer.finishStep();
  }

  /** Forgets the step under way. */
  abandon(): void {
    this.buffer.dropStep();
    this.buffer.shrink();
    this.netting = undefined;
  }

  take(): Rows | undefined {
    const { buffer } = this;
    const { chunk, stepStart: end, finishedBytes: bytes } = buffer;
    buffer.rewind();
    if (bytes > KEPT_BYTES || buffer.capacity * buffer.layout.rowBytes > KEPT_BYTES) buffer.shrink();
    return end > 0 ? { chunk, start: 0, end, bytes, borrowed: true } : undefined;
  }

  /** The fates of the step's rows, or `undefined` if each stands alone. */
  private net(): Int32Array | undefined {
    const { chunk, stepStart, used, stepRetractions } = this.buffer;
    const { fields, key } = this.shape;
    // For a key to come up twice, it must be both retracted and added.
    if (!key || stepRetractions === 0 || stepRetractions === used - stepStart) return undefined;
    const netting = (this.netting ??= new Netting(fields, key));
    const onePair = used - stepStart === 2 && chunk[0][stepStart] === DELETE;
    if (this.inPairs || onePair) netting.netPairs(chunk, stepStart, used);
    else netting.netAny(chunk, stepStart, used);
    return netting.fates;
  }

  private announceSorted(out: Emitter): void {
    const { chunk, stepStart, used } = this.buffer;
    for (const at of inFixedOrder(this.shape.fields, chunk, stepStart, used)) {
      out.claim();
      this.copyRow(chunk, at, out.chunk, out.used++);
    }
    out.flush();
  }

  private announce(fates: Int32Array, out: Emitter): void {
    const { chunk, stepStart, used } = this.buffer;
    for (let at = stepStart; at < used; at++) {
      const fate = fates[at - stepStart];
      if (fate < ALONE) continue;
      out.claim(2);
      if (fate >= 0) this.copyRow(chunk, fate, out.chunk, out.used++);
      this.copyRow(chunk, at, out.chunk, out.used++);
    }
    out.flush();
  }
}
