const FIRST_SLOTS = 16;

/** One place in every record. */
export interface Cell {
  /** For a float or an int, its index within the record, in units of its own size. For an object, its column. */
  readonly offset: number;
  /** Code for it in the record whose slot is in the variable `slot`. Objects are written through `put`. */
  at(slot: string): string;
}

interface Saved {
  buffer: ArrayBufferLike;
  objects: unknown[][];
  freed: number[];
  counters: Pick<SlotStore, 'size' | 'seed'> & { capacity: number; end: number; contentBytes: number };
}

/**
 * Records of one shape, by slot. A record's numbers lie side by side, so that a row touches one or two cache lines.
 * All cells are declared before the first record is opened, and a new record holds 0 and null.
 *
 * Slots come either from elsewhere (`open` and `close`) or from the store (`claim` and `release`).
 */
export class SlotStore {
  floats: Float64Array;
  ints: Int32Array;
  bigints: BigInt64Array;
  readonly objects: unknown[][];
  /** Of a record, in floats. Generated code has it as the constant `<name>Width`. */
  width = 0;
  size = 0;
  /** For whatever orders the records at random. */
  readonly seed: number = (Math.random() * 2 ** 30) | 0;
  private capacity = 0;
  private end = 1;
  private contentBytes = 0;
  private spareInt = -1;
  private readonly freed: number[];
  private readonly sizers: ((value: never) => number)[] = [];

  constructor(
    readonly name: string,
    saved?: unknown,
  ) {
    const {
      buffer = new ArrayBuffer(0),
      objects = [],
      freed = [],
      counters,
    } = (saved ?? {}) as Partial<Saved>;
    this.floats = new Float64Array(buffer);
    this.ints = new Int32Array(buffer);
    this.bigints = new BigInt64Array(buffer);
    this.objects = objects;
    this.freed = freed;
    Object.assign(this, counters);
  }

  get bytes(): number {
    return 8 * this.size * (this.width + this.sizers.length) + this.contentBytes;
  }

  float(): Cell {
    return this.cell('floats', this.width++, '');
  }

  bigint(): Cell {
    return this.cell('bigints', this.width++, '');
  }

  int(): Cell {
    const offset = this.spareInt < 0 ? 2 * this.width++ : this.spareInt;
    this.spareInt = this.spareInt < 0 ? offset + 1 : -1;
    return this.cell('ints', offset, ' * 2');
  }

  /** `bytesOf` must give the same for a value for as long as it is stored. */
  object<T>(bytesOf: (value: T) => number): Cell {
    const offset = this.sizers.push(bytesOf) - 1;
    this.objects[offset] ??= [];
    return { offset, at: (slot) => `${this.name}.objects[${offset}][${slot}]` };
  }

  /** Makes statements that open no record read the arrays from locals, which V8 then checks once and not at each use. */
  pin(code: string): string {
    const views = ['floats', 'ints', 'bigints'].filter((view) => code.includes(`${this.name}.${view}[`));
    const pinned = views.reduce((text, view) => text.replaceAll(`${this.name}.${view}[`, `${view}[`), code);
    return `const { ${views.join(', ')} } = ${this.name}; ${pinned}`;
  }

  getFloat(cell: Cell, slot: number): number {
    return this.floats[slot * this.width + cell.offset];
  }

  setFloat(cell: Cell, slot: number, value: number): void {
    this.floats[slot * this.width + cell.offset] = value;
  }

  getInt(cell: Cell, slot: number): number {
    return this.ints[slot * this.width * 2 + cell.offset];
  }

  setInt(cell: Cell, slot: number, value: number): void {
    this.ints[slot * this.width * 2 + cell.offset] = value;
  }

  put(column: number, slot: number, value: unknown): void {
    const values = this.objects[column];
    const bytesOf = this.sizers[column] as (value: unknown) => number;
    if (values[slot] !== null) this.contentBytes -= bytesOf(values[slot]);
    if (value !== null) this.contentBytes += bytesOf(value);
    values[slot] = value;
  }

  open(slot: number): void {
    while (slot >= this.capacity) this.grow();
    this.size++;
  }

  close(slot: number): void {
    const { floats, width } = this;
    for (let at = slot * width, end = at + width; at < end; at++) floats[at] = 0;
    for (let column = 0; column < this.objects.length; column++) this.put(column, slot, null);
    this.size--;
  }

  /** Never 0, which can therefore stand for none. */
  claim(): number {
    const slot = this.freed.pop() ?? this.end++;
    this.open(slot);
    return slot;
  }

  release(slot: number): void {
    this.close(slot);
    this.freed.push(slot);
  }

  save(): unknown {
    const { floats, objects, freed, size, seed, capacity, end, contentBytes } = this;
    const counters = { size, seed, capacity, end, contentBytes };
    return { buffer: floats.buffer, objects, freed, counters } satisfies Saved;
  }

  private cell(view: string, offset: number, factor: string): Cell {
    return { offset, at: (slot) => `${this.name}.${view}[${slot} * ${this.name}Width${factor} + ${offset}]` };
  }

  private grow(): void {
    const { ints, objects, capacity: before } = this;
    this.capacity = Math.max(FIRST_SLOTS, 2 * before);
    this.floats = new Float64Array(this.capacity * this.width);
    this.ints = new Int32Array(this.floats.buffer);
    this.bigints = new BigInt64Array(this.floats.buffer);
    this.ints.set(ints);
    for (const values of objects) {
      values.length = this.capacity;
      values.fill(null, before);
    }
  }
}
