import { compile, MAX_SHORT_TEXT, type ObjectCell, type ShortStrings } from '../../data/src/index.js';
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
const MAX_INLINE = MAX_SHORT_TEXT;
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

/**
 * Code that packs `value` into cell `at` of the lane that begins at byte `first`, or runs `other` if it is no short
 * Latin-1 text. Spelling out each character's step saves a third of the time that a loop takes.
 */
function packCode(first: number, other: string): string {
  const steps = Array.from(
    { length: MAX_INLINE },
    (_, n) => `if (length === ${n}) break pack;
      code = value.charCodeAt(${n}); all |= code; ${'abcd'[(n + 1) >> 2]} |= code << ${8 * ((n + 1) & 3)};`,
  );
  return `let a = 0, b = 0, c = 0, d = 0, all = 256;
    pack: if (typeof value === "string" && value.length <= ${MAX_INLINE}) {
      const length = value.length;
      let code = all = 0;
      a = length;
      ${steps.join('\n')}
    }
    if (all > 255) { ${other} }
    const word = ${first / 4} + (at << 2);
    words[word] = a; words[word + 1] = b; words[word + 2] = c; words[word + 3] = d;`;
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
      this.bindings(first),
      `return function writeCell(at, value) {
        ${packCode(first, 'return other(at, value);')}
        return true;
      };`,
    );
  }

  /** As `compile`, for many values. It gives up if the heap has no room, or at one longer than `maxLength`. */
  compileRun(lane: number, maxLength: number): RunWriter {
    const first = this.writer.ring.laneOffsets[lane];
    const other = `const length = value === null ? 0 : value.length;
      if (length > ${maxLength} || !other(at, value)) return -1;
      total += length;
      continue;`;
    return compile(
      this.bindings(first),
      `return function writeRun(values, start, count, index) {
        let total = 0;
        for (let n = 0; n < count; n++) {
          const value = values[start + n], at = index + n;
          ${packCode(first, other)}
          total += value.length;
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

  private bindings(first: number): Record<string, unknown> {
    const other = (at: number, value: ObjectCell): boolean => this.writeOther(first + at * CELL_BYTES, value);
    return { words: this.words, other };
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

function inlineText(words: Int32Array, word: number): string {
  const codes = new Array<number>(words[word] & 255);
  for (let n = 1; n <= codes.length; n++) codes[n - 1] = (words[word + (n >> 2)] >> (n << 3)) & 255;
  return String.fromCharCode(...codes);
}

export class CellReader {
  private readonly bytes: Buffer;
  private readonly words: Int32Array;
  private spills: Buffer[] = [];

  constructor(
    private readonly ring: DataRing,
    private readonly strings: () => ShortStrings,
  ) {
    this.bytes = Buffer.from(ring.buffer);
    this.words = new Int32Array(ring.buffer);
  }

  /** Decodes rows `start` to `end` of a lane to the same places in `into`. */
  read(lane: number, start: number, end: number, into: ObjectCell[]): void {
    const { words } = this;
    const strings = this.strings();
    let word = (this.ring.laneOffsets[lane] + start * CELL_BYTES) >> 2;
    for (let row = start; row < end; row++, word += CELL_BYTES / 4) {
      const a = words[word];
      const tag = a & 255;
      if (tag > MAX_INLINE) {
        into[row] = tag === NULL ? null : this.readLong(word, tag);
        continue;
      }
      const b = words[word + 1];
      const c = words[word + 2];
      const d = words[word + 3];
      into[row] = strings.find(a, b, c, d) ?? strings.keep(a, b, c, d, inlineText(words, word));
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

  private readLong(word: number, tag: number): string | Uint8Array {
    const index = this.words[word + 1];
    const length = this.words[word + 2];
    if (index === SPILLED) return this.takeSpilled(tag, length);
    const start = this.ring.heapOffset + index;
    return decodeValue(tag, this.bytes, start, start + length);
  }
}
