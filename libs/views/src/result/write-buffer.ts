import { compile, DELETE, type Chunk, type Layout } from '../../../data/src/index.js';
import { layoutOf, type TopicShape } from '../../../sql/src/runtime.js';
import { IDENTICAL_BINDINGS, identicalCode, lanesOf } from '../row-code.js';

const FIRST_ROWS = 16;
/** From this many rows on, copying lane by lane beats copying row by row. */
const BULK_ROWS = 96;

/** The writes of finished steps, and after them the weighted rows of the step under way. */
export class WriteBuffer {
  readonly layout: Layout;
  chunk: Chunk;
  used = 0;
  /** Where the step under way begins. */
  stepStart = 0;
  /** As `Layout.sizeOf` counts them. */
  finishedBytes = 0;
  stepBytes = 0;
  stepRetractions = 0;
  /** Puts rows at the end, where there must be room. It leaves just `INSERT` or `DELETE` in lane 0. */
  private readonly copy: (from: Chunk, start: number, end: number) => void;
  /** As `copy`, for rows whose columns are in place already. */
  private readonly adopt: (from: Chunk, start: number, end: number) => void;
  /** As `copy`, but of an update that is a plain pair it keeps only the addition, and nothing if the rows are alike. */
  private readonly copyNet: (from: Chunk, start: number, end: number) => void;
  /** Closes up the step's rows, keeping those whose fate is at least `least`. */
  readonly keep: (fates: Int32Array, least: number) => void;

  constructor({ fields, key = [] }: TopicShape) {
    const layout = (this.layout = layoutOf(fields));
    this.chunk = layout.allocate(FIRST_ROWS);
    const lanes = lanesOf(fields);
    const loop = (moved: readonly number[], test = ''): string => `
      ${[0, ...lanes].map((lane) => `const from${lane} = from[${lane}], to${lane} = buffer.chunk[${lane}];`).join(' ')}
      let used = buffer.used, bytes = 0, retractions = 0;
      for (let at = start; at < end; at++) {
        ${test}
        const weight = from0[at] & ${DELETE};
        to0[used] = weight;
        if (weight !== 0) retractions++;
        ${layout.objectLanes.map((lane) => `const cell${lane} = from${lane}[at]; if (cell${lane} !== null) bytes += cell${lane}.length;`).join(' ')}
        ${moved.map((lane) => `to${lane}[used] = from${lane}[at];`).join(' ')}
        used++;
      }
      buffer.stepBytes += bytes + (used - buffer.used) * ${layout.rowBytes};
      buffer.stepRetractions += retractions;
      buffer.used = used;`;
    this.copy = compile({ buffer: this }, `return (from, start, end) => { ${loop(lanes)} };`);
    this.adopt = compile({ buffer: this }, `return (from, start, end) => { ${loop([])} };`);
    const alike = (some: typeof fields): string =>
      identicalCode(
        some,
        (lane) => `from${lane}[at]`,
        (lane) => `from${lane}[at + 1]`,
      );
    const net = `if ((from0[at] & ${DELETE}) !== 0 && at + 1 < end && (from0[at + 1] & ${DELETE}) === 0
        && ${alike(key.map((column) => fields[column]))}) {
      const same = ${alike(fields.filter((_, column) => !key.includes(column)))};
      at++;
      if (same) continue;
    }`;
    this.copyNet = compile(
      { ...IDENTICAL_BINDINGS, buffer: this },
      `return (from, start, end) => { ${loop(lanes, net)} };`,
    );
    this.keep = compile(
      { buffer: this },
      `return (fates, least) => {
        const from = buffer.chunk, start = buffer.stepStart, end = buffer.used;
        buffer.dropStep();
        ${loop(lanes, 'if (fates[at - start] < least) continue;')}
      };`,
    );
  }

  get capacity(): number {
    return this.chunk[0].length;
  }

  append(from: Chunk, start: number, end: number): void {
    this.reserve(end - start);
    if (end - start < BULK_ROWS) return this.copy(from, start, end);
    this.layout.copy(from, start, end - start, this.chunk, this.used);
    this.adopt(from, start, end);
  }

  /** For a step in which a key repeats only as such a pair, and of whose retractions nobody else needs to hear. */
  appendNet(from: Chunk, start: number, end: number): void {
    this.reserve(end - start);
    this.copyNet(from, start, end);
  }

  finishStep(): void {
    this.stepStart = this.used;
    this.finishedBytes += this.stepBytes;
    this.dropStep();
  }

  dropStep(): void {
    this.used = this.stepStart;
    this.stepBytes = this.stepRetractions = 0;
  }

  /** Starts again in the same chunk, whose rows last until the next `append`. */
  rewind(): void {
    this.used = this.stepStart = this.finishedBytes = 0;
  }

  /** Moves to a chunk with no room to spare, and leaves the old one as it is. */
  shrink(): void {
    this.resize(Math.max(FIRST_ROWS, this.used));
  }

  private reserve(rows: number): void {
    const needed = this.used + rows;
    if (needed > this.capacity) this.resize(Math.max(needed, 2 * this.capacity));
  }

  private resize(rows: number): void {
    const { chunk } = this;
    this.chunk = this.layout.allocate(rows);
    this.layout.copy(chunk, 0, this.used, this.chunk, 0);
  }
}
