import type { Rows, Schema } from '../../../data/src/index.js';
import { RowReader } from './arrow-reader.js';
import { RowWriter, type Stretch } from './arrow-writer.js';

/**
 * Rows as Redis keeps them: an Arrow IPC stream whose first column is lane 0, followed by every stored column as it
 * lies in its lane. Later releases must read what this one writes. The messages are written and read here, since
 * Arrow's own writer and reader cost many times more than a small commit does, and trust the lengths they read.
 */
export class RowCodec {
  private writer?: RowWriter;
  private reader?: RowReader;

  constructor(private readonly schema: Schema) {}

  /**
   * One complete stream (schema, one record batch, end mark) of these runs in order. They lie in `schema.rows`
   * layout, and further lanes are ignored. Of a keyed topic's delete, only the key is kept. The result may be a
   * slice of pooled memory: do not transfer its buffer.
   */
  encode(runs: readonly Stretch[]): Uint8Array {
    return (this.writer ??= new RowWriter(this.schema)).write(runs);
  }

  /**
   * Rows in `schema.rows` layout that share no memory with `bytes`. A source's columns match by name, so the bytes
   * may be of another version of it. A view's match by position. Throws `UNKNOWN_FORMAT`.
   */
  decode(bytes: Uint8Array): Rows {
    return (this.reader ??= new RowReader(this.schema)).read(bytes);
  }
}
