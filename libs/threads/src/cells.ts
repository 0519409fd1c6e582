import { compile, type ObjectCell } from '../../data/src/index.js';
import type { DataRing, DataRingWriter } from '../../ring/src/index.js';
import { CELL_BYTES } from './link.js';

//  a cell of an object lane: 16 bytes, as four words with their lowest byte first
//  0     1                                   16
//  ┌─────┬───────────────────────────────────┐
//  │ tag │ Latin-1 text, zero-padded         │   tag 0-15: the text's length
//  ├─────┼───┬────────────┬─────────────┬────┤
//  │ tag │   │ heap index │ byte length │    │   tag 17-19: the value is in the heap, or with index -1, was spilled
//  └─────┴───┴────────────┴─────────────┴────┘
//  0         4            8             12
//
// Text that is not ASCII crosses as UTF-16, which unlike UTF-8 carries every JavaScript string exactly.
const MAX_INLINE = 15;
const NULL = 16;
const ASCII = 17;
export const UTF16 = 18;
const BYTES = 19;
const SPILLED = -1;

function tagOf(value: string | Uint8Array): number {
  if (typeof value !== 'string') return BYTES;
  return Buffer.byteLength(value) === value.length ? ASCII : UTF16;
}

export function encodeValue(value: string | Uint8Array, tag = tagOf(value)): Uint8Array {
  return typeof value === 'string' ? Buffer.from(value, tag === ASCII ? 'latin1' : 'utf16le') : value;
}

function decodeValue(tag: number, bytes: Buffer, start = 0, end = bytes.length): string | Uint8Array {
  if (tag === BYTES) return new Uint8Array(bytes.subarray(start, end));
  return bytes.toString(tag === ASCII ? 'latin1' : 'utf16le', start, end);
}

export type LaneWriter = (at: number, value: ObjectCell) => boolean;

/** Writes a lane's values from `start` on to the rows from `index` on. Gives their total length, or -1. */
export type RunWriter = (
  values: readonly ObjectCell[],
  start: number,
  count: number,
  index: number,
) => number;

export class CellWriter {
  private readonly bytes: Buffer;
  private readonly words: Int32Array;

  constructor(private readonly writer: DataRingWriter) {
    this.bytes = Buffer.from(writer.ring.buffer);
    this.words = new Int32Array(writer.ring.buffer);
  }

  /**
   * The function that writes a lane's cells, and answers `false` if the heap has no room. It is compiled so that
   * the ring's address is a constant in it, and packs short text in registers.
   */
  compile(lane: number): LaneWriter {
    const first = this.writer.ring.laneOffsets[lane];
    return compile(
      {
        words: this.words,
        other: (at: number, value: ObjectCell) => this.writeOther(first + at * CELL_BYTES, value),
      },
      `return function writeCell(at, value) {
        if (typeof value !== "string" || value.length > ${MAX_INLINE}) return other(at, value);
        let a = value.length, b = 0, c = 0, d = 0, all = 0;
        for (let n = 1; n <= value.length; n++) {
          const code = value.charCodeAt(n - 1);
          all |= code;
          const placed = code << (n << 3);
          if (n < 4) a |= placed; else if (n < 8) b |= placed; else if (n < 12) c |= placed; else d |= placed;
        }
        if (all > 255) return other(at, value);
        const word = ${first / 4} + (at << 2);
        words[word] = a; words[word + 1] = b; words[word + 2] = c; words[word + 3] = d;
        return true;
      };`,
    );
  }

  /** As `compile`, for many values. It gives up if the heap has no room, or at one longer than `maxLength`. */
  compileRun(lane: number, maxLength: number): RunWriter {
    return compile(
      { writeCell: this.compile(lane) },
      `return function writeRun(values, start, count, index) {
        let total = 0;
        for (let n = 0; n < count; n++) {
          const value = values[start + n], length = value === null ? 0 : value.length;
          if (length > ${maxLength} || !writeCell(index + n, value)) return -1;
          total += length;
        }
        return total;
      };`,
    );
  }

  /** Points a cell at the next `length` spilled bytes. */
  writeSpilled(lane: number, row: number, value: string | Uint8Array, length: number): void {
    this.point(this.writer.ring.laneOffsets[lane] + row * CELL_BYTES, tagOf(value), SPILLED, length);
  }

  /** Gives the heap index, or -1 if there is no room. */
  writeBytes(value: Uint8Array): number {
    const index = this.writer.claimBytes(value.length);
    if (index >= 0) this.bytes.set(value, this.writer.ring.heapOffset + index);
    return index;
  }

  private writeOther(cell: number, value: ObjectCell): boolean {
    if (value === null) {
      this.point(cell, NULL, 0, 0);
      return true;
    }
    const tag = tagOf(value);
    const length = tag === UTF16 ? value.length * 2 : value.length;
    if (length > this.writer.ring.heapBytes / 2) return false;
    const index = typeof value === 'string' ? this.writer.claimBytes(length) : this.writeBytes(value);
    if (index < 0) return false;
    if (typeof value === 'string') {
      this.bytes.write(
        value,
        this.writer.ring.heapOffset + index,
        length,
        tag === ASCII ? 'latin1' : 'utf16le',
      );
    }
    this.point(cell, tag, index, length);
    return true;
  }

  private point(cell: number, tag: number, index: number, length: number): void {
    this.words[cell >> 2] = tag;
    this.words[(cell >> 2) + 1] = index;
    this.words[(cell >> 2) + 2] = length;
  }
}

const FIRST_CACHE_BITS = 12;
const MAX_CACHE_BITS = 15;

/**
 * Short strings by their cell's bytes. Decoding one costs more than all the rest of a row, and most repeat. Unlike
 * a dictionary kept by both ends, its size is bounded and a reader can join at any time.
 */
export class StringCache {
  // Two entries a set. All zeroes is the empty string's cell, so the cache is right from the start.
  private bits = FIRST_CACHE_BITS;
  private cells = new Int32Array(8 << FIRST_CACHE_BITS);
  private strings = new Array<string>(2 << FIRST_CACHE_BITS).fill('');
  private misses = 0;

  get(words: Int32Array, cell: number): string {
    const word = cell >> 2;
    const a = words[word];
    const b = words[word + 1];
    const c = words[word + 2];
    const d = words[word + 3];
    const mixed =
      Math.imul(a, 0x9e3779b1) ^
      Math.imul(b, 0x85ebca6b) ^
      Math.imul(c, 0xc2b2ae35) ^
      Math.imul(d, 0x27d4eb2f);
    const set = Math.imul(mixed ^ (mixed >>> 15), 0x9e3779b1) >>> (32 - this.bits);
    const { cells, strings } = this;
    const at = set << 3;
    if (cells[at] === a && cells[at + 1] === b && cells[at + 2] === c && cells[at + 3] === d)
      return strings[set * 2];
    if (cells[at + 4] === a && cells[at + 5] === b && cells[at + 6] === c && cells[at + 7] === d) {
      return strings[set * 2 + 1];
    }
    for (let n = 0; n < 4; n++) {
      cells[at + 4 + n] = cells[at + n];
      cells[at + n] = words[word + n];
    }
    strings[set * 2 + 1] = strings[set * 2];
    const codes = new Array<number>(a & 255);
    for (let n = 1; n <= codes.length; n++) codes[n - 1] = (words[word + (n >> 2)] >> (n << 3)) & 255;
    const text = (strings[set * 2] = String.fromCharCode(...codes));
    if (this.bits === FIRST_CACHE_BITS && ++this.misses > strings.length) this.grow();
    return text;
  }

  /** It has missed more strings than it holds, and starts again with more room. */
  private grow(): void {
    this.bits = MAX_CACHE_BITS;
    this.cells = new Int32Array(8 << this.bits);
    this.strings = new Array<string>(2 << this.bits).fill('');
  }
}

export class CellReader {
  private readonly bytes: Buffer;
  private readonly words: Int32Array;
  private spills: Buffer[] = [];

  constructor(
    private readonly ring: DataRing,
    private readonly strings: () => StringCache,
  ) {
    this.bytes = Buffer.from(ring.buffer);
    this.words = new Int32Array(ring.buffer);
  }

  /** Decodes rows `start` to `end` of a lane to the same places in `into`. */
  read(lane: number, start: number, end: number, into: ObjectCell[]): void {
    const { words } = this;
    const strings = this.strings();
    let cell = this.ring.laneOffsets[lane] + start * CELL_BYTES;
    for (let row = start; row < end; row++, cell += CELL_BYTES) {
      const tag = words[cell >> 2] & 255;
      into[row] =
        tag <= MAX_INLINE ? strings.get(words, cell) : tag === NULL ? null : this.readLong(cell, tag);
    }
  }

  /** Keeps the `length` bytes that end at this heap counter. */
  keepSpill(heapEnd: number, length: number): void {
    const start = this.ring.heapOffset + ((heapEnd - length) & (this.ring.heapBytes - 1));
    this.spills.push(Buffer.from(this.bytes.subarray(start, start + length)));
  }

  /** The next spilled value. Each value starts a spill of its own. */
  takeSpilled(tag: number, length: number): string | Uint8Array {
    let count = 0;
    for (let taken = 0; taken < length;) taken += this.spills[count++].length;
    return decodeValue(tag, Buffer.concat(this.spills.splice(0, count)));
  }

  private readLong(cell: number, tag: number): string | Uint8Array {
    const index = this.words[(cell >> 2) + 1];
    const length = this.words[(cell >> 2) + 2];
    if (index === SPILLED) return this.takeSpilled(tag, length);
    const start = this.ring.heapOffset + index;
    return decodeValue(tag, this.bytes, start, start + length);
  }
}
