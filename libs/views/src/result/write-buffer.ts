import { compile, DELETE, type Chunk, type Layout } from '../../../data/src/index.js';
import { layoutOf, type Field } from '../../../sql/src/runtime.js';
import { lanesOf } from '../row-code.js';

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
  /** Closes up the step's rows, keeping those whose fate is at least `least`. */
  readonly keep: (fates: Int32Array, least: number) => void;

  constructor(fields: readonly Field[]) {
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
    const needed = this.used + end - start;
    if (needed > this.capacity) this.resize(Math.max(needed, 2 * this.capacity));
    if (end - start < BULK_ROWS) return this.copy(from, start, end);
    this.layout.copy(from, start, end - start, this.chunk, this.used);
    this.adopt(from, start, end);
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

  private resize(rows: number): void {
    const { chunk } = this;
    this.chunk = this.layout.allocate(rows);
    this.layout.copy(chunk, 0, this.used, this.chunk, 0);
  }
}
