import {
  compileRowCopier,
  DELETE,
  INSERT,
  UPDATE,
  type Chunk,
  type RowCopier,
} from '../../data/src/index.js';
import type { Field } from '../../sql/src/runtime.js';
import { Emitter } from './emitter.js';
import type { Emit } from './operator.js';

/** Turns a keyed source's changes into weighted rows, once for all the views that read it. */
export class ChangeReader {
  private readonly out: Emitter;
  private readonly copyNew: RowCopier;
  private readonly copyOld: RowCopier;

  constructor(
    fields: readonly Field[],
    private readonly emit: Emit,
  ) {
    this.out = new Emitter(fields, emit);
    const width = this.out.layout.lanes.length - 1;
    this.copyNew = compileRowCopier(1, width);
    this.copyOld = compileRowCopier(1 + width, width, -width);
  }

  read(chunk: Chunk, start: number, end: number): void {
    const { out } = this;
    const kinds = chunk[0];
    let at = start;
    // Inserts and deletes are weighted rows as they stand.
    while (at < end && (kinds[at] & UPDATE) === 0) at++;
    if (at > start) this.emit(chunk, start, at);
    for (; at < end; at++) {
      let to = out.claim(2);
      if ((kinds[at] & UPDATE) !== 0) {
        this.copyOld(chunk, at, out.chunk, to);
        out.chunk[0][to++] = DELETE;
      }
      this.copyNew(chunk, at, out.chunk, to);
      out.chunk[0][to] = (kinds[at] & DELETE) !== 0 ? DELETE : INSERT;
      out.used = to + 1;
    }
    out.flush();
  }
}
