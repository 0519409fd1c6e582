import type { Chunk, Layout } from '../../data/src/index.js';
import { layoutOf, type Field } from '../../sql/src/runtime.js';
import type { Emit } from './operator.js';

/** Few enough to stay in cache from one operator to the next. */
const MAX_ROWS = 2048;
const FIRST_ROWS = 16;

/** An operator's outgoing rows. It fills one chunk again and again, so a step allocates nothing. */
export class Emitter {
  readonly layout: Layout;
  chunk: Chunk;
  /** Rows before this are written. A loop may keep it in a local, and store it before it calls anything here. */
  used = 0;
  capacity = FIRST_ROWS;

  constructor(
    fields: readonly Field[],
    private readonly emit: Emit,
  ) {
    this.layout = layoutOf(fields);
    this.chunk = this.layout.allocate(FIRST_ROWS);
  }

  /** Makes room for up to 16 rows from `used` on, and gives `used`. Read `chunk` after calling this. */
  claim(rows = 1): number {
    if (this.used + rows > this.capacity) this.overflow();
    return this.used;
  }

  flush(): void {
    const { used } = this;
    if (used === 0) return;
    this.used = 0;
    this.emit(this.chunk, 0, used);
  }

  private overflow(): void {
    this.flush();
    if (this.capacity === MAX_ROWS) return;
    this.capacity = Math.min(MAX_ROWS, this.capacity * 8);
    this.chunk = this.layout.allocate(this.capacity);
  }
}
