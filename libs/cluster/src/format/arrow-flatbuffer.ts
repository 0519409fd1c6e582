// As much of FlatBuffers as Arrow's messages need. The `flatbuffers` package trusts the lengths that it reads.

/** Throws, because stored bytes cannot be read. */
export type Refuse = (reason: string) => never;

/** A table's field that lies in the table itself. */
interface Scalar {
  readonly size: 1 | 2 | 4;
  readonly value: number;
}

/** A string, a vector of tables, or a table with its fields by number. */
export type FlatValue =
  | string
  | { readonly items: readonly FlatValue[] }
  | { readonly fields: readonly (Scalar | FlatValue | undefined)[] };

/** Strings can be shared, so without a bound a small message could decode to any amount of text. */
const MAX_TEXT_BYTES = 64 * 2 ** 20;

const isScalar = (field: Scalar | FlatValue): field is Scalar => typeof field === 'object' && 'size' in field;

/** Writes breadth first, and equal values and vtables once, which keeps a schema small. Pads to 8 bytes. */
export function buildFlatbuffer(root: FlatValue): Buffer {
  const bytes: number[] = [];
  const vtables = new Map<string, number>();
  const waiting = new Map<string, { value: FlatValue; sites: number[] }>();
  const put = (value: number, size: number, at = bytes.length) => {
    for (let n = 0; n < size; n++) bytes[at + n] = (value >> (n * 8)) & 255;
  };
  const align = (size: number) => put(0, -bytes.length & (size - 1));
  const refer = (value: FlatValue) => {
    const key = JSON.stringify(value);
    const entry = waiting.get(key) ?? { value, sites: [] };
    waiting.set(key, entry);
    entry.sites.push(bytes.length);
    put(0, 4);
  };
  const begin = (sites: readonly number[]) => {
    align(4);
    for (const site of sites) put(bytes.length - site, 4, site);
  };

  refer(root);
  for (const [key, { value, sites }] of waiting) {
    waiting.delete(key);
    if (typeof value === 'string') {
      const text = Buffer.from(value);
      begin(sites);
      put(text.length, 4);
      for (const byte of text) bytes.push(byte);
      bytes.push(0);
    } else if ('items' in value) {
      begin(sites);
      put(value.items.length, 4);
      value.items.forEach(refer);
    } else {
      let end = 4;
      const places = value.fields.map((field) => {
        if (field === undefined) return 0;
        const size = isScalar(field) ? field.size : 4;
        end = Math.ceil(end / size) * size + size;
        return end - size;
      });
      const entries = [4 + places.length * 2, end, ...places];
      align(2);
      const vtable = vtables.get(entries.join()) ?? bytes.length;
      if (vtable === bytes.length) for (const entry of entries) put(entry, 2);
      vtables.set(entries.join(), vtable);
      begin(sites);
      put(bytes.length - vtable, 4);
      for (const field of value.fields) {
        if (field === undefined) continue;
        align(isScalar(field) ? field.size : 4);
        if (isScalar(field)) put(field.value, field.size);
        else refer(field);
      }
    }
  }
  align(8);
  return Buffer.from(bytes);
}

/** Reads the flatbuffer from `start` to `end`, and nothing outside it. An absent field reads as 0. */
export class FlatReader {
  private textBytes = 0;

  constructor(
    private readonly view: DataView,
    private readonly start: number,
    readonly end: number,
    private readonly refuse: Refuse,
  ) {}

  /** Where the offset at `at` points. */
  follow(at: number): number {
    return at + this.view.getUint32(this.within(at, 4), true);
  }

  scalar(table: number, field: number, size: 1 | 2 | 4 | 8): number {
    const at = this.place(table, field);
    if (at === 0) return 0;
    const { view } = this;
    this.within(at, size);
    if (size === 8) return this.long(at);
    return size === 1 ? view.getUint8(at) : size === 2 ? view.getUint16(at, true) : view.getUint32(at, true);
  }

  /** A length or an offset of 64 bits. One that is negative, or too large to be true, reads as `Infinity`. */
  long(at: number): number {
    const { view } = this;
    return view.getUint32(this.within(at, 8) + 4, true) === 0 ? view.getUint32(at, true) : Infinity;
  }

  /** Where a table, a vector or a string lies. A vector's items begin 4 bytes further on. */
  child(table: number, field: number): number {
    const at = this.place(table, field);
    return at && this.follow(at);
  }

  count(vector: number, itemBytes: number): number {
    if (vector === 0) return 0;
    const count = this.view.getUint32(this.within(vector, 4), true);
    this.within(vector + 4, count * itemBytes);
    return count;
  }

  tables(table: number, field: number, most: number): number[] {
    const vector = this.child(table, field);
    const length = this.count(vector, 4);
    if (length > most) this.refuse(`a message has a list of ${length} items`);
    return Array.from({ length }, (_, n) => this.follow(vector + 4 + n * 4));
  }

  text(table: number, field: number): string {
    const at = this.child(table, field);
    const length = this.count(at, 1);
    if ((this.textBytes += length) > MAX_TEXT_BYTES) this.refuse('a message holds too much text');
    return Buffer.from(this.view.buffer, this.view.byteOffset + at + 4, length).toString();
  }

  private place(table: number, field: number): number {
    const { view } = this;
    const vtable = table - view.getInt32(this.within(table, 4), true);
    const entry = 4 + field * 2;
    if (entry >= view.getUint16(this.within(vtable, 2), true)) return 0;
    const offset = view.getUint16(this.within(vtable + entry, 2), true);
    return offset && table + offset;
  }

  private within(at: number, size: number): number {
    if (at < this.start || at + size > this.end) this.refuse('a message points outside itself');
    return at;
  }
}
