// Arrow's reader trusts the counts and offsets in its headers, so one damaged byte can keep it looping for minutes, or
// have it pass over a batch. The slots here are those of the format's Message.fbs, Schema.fbs and File.fbs.

const MAGIC = 'ARROW1';
const [SCHEMA, DICTIONARY, RECORDS] = [1, 2, 3];
const MAX_HEADER_BYTES = 64 * 2 ** 20;
const MAX_FIELD_DEPTH = 64;

export interface ByteRange {
  readonly start: number;
  readonly end: number;
}

export interface ArrowLayout {
  /** It is in the file format, which is read from its footer. */
  readonly hasFooter: boolean;
  /** Otherwise, the streams that follow one another in it. */
  readonly streams: readonly ByteRange[];
}

/** It yields the ranges that it needs and is given their bytes, so that they may come from memory or from a file. */
export type ArrowCheck<T = ArrowLayout> = Generator<ByteRange, T, Uint8Array>;

function assertSound(isSound: boolean): asserts isSound {
  if (!isSound) throw new Error('a header is damaged');
}

/** A FlatBuffer. A table is known by its position in it. */
class Header {
  /** How many more items its vectors can hold. This also ends a cycle. */
  private room: number;

  constructor(private readonly view: DataView) {
    this.room = view.byteLength;
  }

  get root(): number {
    return this.follow(0);
  }

  /** The position of a table's field, or 0 if it is left out. */
  field(table: number, slot: number): number {
    const vtable = table - this.view.getInt32(this.within(table, 4), true);
    const entry = 4 + 2 * slot;
    const short = (at: number): number => this.view.getInt16(this.within(at, 2), true);
    const offset = entry < short(vtable) ? short(vtable + entry) : 0;
    return offset && this.within(table + offset, 1);
  }

  byte(at: number): number {
    return at && this.view.getUint8(at);
  }

  /** Each of those that are read here is a length or an offset, up to `most`. */
  long(at: number, most: number): number {
    const value = at && Number(this.view.getBigInt64(this.within(at, 8), true));
    assertSound(value >= 0 && value <= most);
    return value;
  }

  table(table: number, slot: number): number {
    const at = this.field(table, slot);
    assertSound(at !== 0);
    return this.follow(at);
  }

  /** The positions of a vector's items, which are `width` bytes each. */
  items(table: number, slot: number, width: number): number[] {
    const at = this.field(table, slot);
    if (at === 0) return [];
    const start = this.follow(at);
    const count = this.view.getUint32(this.within(start, 4), true);
    this.within(start + 4, count * width);
    assertSound((this.room -= count) >= 0);
    return Array.from({ length: count }, (_, n) => start + 4 + n * width);
  }

  tables(table: number, slot: number): number[] {
    return this.items(table, slot, 4).map((at) => this.follow(at));
  }

  private follow(at: number): number {
    return at + this.view.getInt32(this.within(at, 4), true);
  }

  private within(at: number, length: number): number {
    assertSound(at >= 0 && at + length <= this.view.byteLength);
    return at;
  }
}

function checkField(header: Header, field: number, depth: number): void {
  assertSound(depth < MAX_FIELD_DEPTH);
  header.tables(field, 6);
  for (const child of header.tables(field, 5)) checkField(header, child, depth + 1);
}

function checkSchema(header: Header, schema: number): void {
  header.tables(schema, 2);
  for (const field of header.tables(schema, 1)) checkField(header, field, 0);
}

/** No column has more values than the whole input has bits. */
function checkBatch(header: Header, batch: number, bodyLength: number, size: number): void {
  const rows = header.long(header.field(batch, 0), size * 8);
  const lengths = header.items(batch, 1, 16).map((node) => header.long(node, size * 8));
  assertSound((lengths[0] ?? rows) === rows);
  const buffers = header.items(batch, 2, 16);
  for (const buffer of buffers) header.long(buffer + 8, bodyLength - header.long(buffer, bodyLength));
  for (const count of header.items(batch, 4, 8)) header.long(count, buffers.length);
}

function* viewOf(start: number, length: number, size: number): ArrowCheck<DataView> {
  if (start + length > size) throw new Error('it ends in the middle of a message');
  assertSound(start >= 0 && length >= 0 && length <= MAX_HEADER_BYTES);
  const { buffer, byteOffset } = yield { start, end: start + length };
  return new DataView(buffer, byteOffset, length);
}

/** The mark that ends a stream has no `kind`. */
function* checkMessage(start: number, size: number): ArrowCheck<{ kind?: number; end: number }> {
  const prefix = yield* viewOf(start, Math.max(4, Math.min(8, size - start)), size);
  // Before Arrow 0.15, no -1 stood before the length.
  const skipped = prefix.byteLength === 8 && prefix.getInt32(0, true) === -1 ? 4 : 0;
  const length = prefix.getInt32(skipped, true);
  const at = start + skipped + 4;
  if (length === 0) return { end: at };
  const header = new Header(yield* viewOf(at, length, size));
  const { root } = header;
  const kind = header.byte(header.field(root, 1));
  const content = header.table(root, 2);
  const bodyLength = header.long(header.field(root, 3), kind === SCHEMA ? 0 : Infinity);
  const end = at + length + bodyLength;
  if (end > size) throw new Error('it ends in the middle of a message');
  assertSound(kind === SCHEMA || kind === DICTIONARY || kind === RECORDS);
  header.tables(root, 4);
  if (kind === SCHEMA) checkSchema(header, content);
  else checkBatch(header, kind === RECORDS ? content : header.table(content, 1), bodyLength, size);
  return { kind, end };
}

function* hasMagic(start: number, size: number): ArrowCheck<boolean> {
  if (size < MAGIC.length) return false;
  return String.fromCharCode(...(yield { start, end: start + MAGIC.length })) === MAGIC;
}

function* checkFile(size: number): ArrowCheck<void> {
  if (!(yield* hasMagic(size - MAGIC.length, size))) throw new Error('its footer is missing');
  const end = size - MAGIC.length - 4;
  const length = (yield* viewOf(end, 4, size)).getInt32(0, true);
  const footer = new Header(yield* viewOf(end - length, length, size));
  const { root } = footer;
  checkSchema(footer, footer.table(root, 1));
  footer.tables(root, 4);
  const seen = new Set<number>();
  for (const [slot, kind] of [
    [2, DICTIONARY],
    [3, RECORDS],
  ]) {
    for (const block of footer.items(root, slot, 24)) {
      const start = footer.long(block, size);
      assertSound(!seen.has(start) && (yield* checkMessage(start, size)).kind === kind);
      seen.add(start);
    }
  }
}

/** Walks the headers of `size` bytes of Arrow IPC, and throws the reason if Arrow's reader must not be given them. */
export function* checkArrow(size: number): ArrowCheck {
  const streams: { start: number; end: number }[] = [];
  if (yield* hasMagic(0, size)) {
    yield* checkFile(size);
    return { hasFooter: true, streams };
  }
  let open: { end: number } | undefined;
  for (let start = 0; start < size;) {
    const { kind, end } = yield* checkMessage(start, size);
    if (kind === SCHEMA) open = streams[streams.push({ start, end }) - 1];
    else if (kind === undefined) open = undefined;
    else if (open) open.end = end;
    else throw new Error('it has a batch before any schema');
    start = end;
  }
  if (streams.length === 0) throw new Error('it has no schema');
  return { hasFooter: false, streams };
}
