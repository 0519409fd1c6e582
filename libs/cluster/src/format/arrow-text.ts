import { isUtf8 } from 'node:buffer';

/** With its length, this much text fits four words. */
const MAX_CACHED = 15;
const FIRST_BITS = 5;
const MAX_BITS = 13;

/** `undefined` if the bytes are not UTF-8. Unlike a TextDecoder, it keeps a leading BOM. */
function decode(bytes: Buffer, start: number, end: number): string | undefined {
  const text = bytes.toString('utf8', start, end);
  return text.includes('\ufffd') && !isUtf8(bytes.subarray(start, end)) ? undefined : text;
}

/** The word at `at`, with only its first `count` bytes kept. */
function wordOf(view: DataView, at: number, count: number): number {
  if (count <= 0) return 0;
  const word = view.getInt32(at, true);
  return count >= 4 ? word : word & ((1 << (count << 3)) - 1);
}

/**
 * Decodes UTF-8, and remembers short strings by their bytes: decoding one costs more than all the rest of a row,
 * and most repeat. Each string is decoded by itself, so none is a slice that keeps a longer one alive.
 */
export class TextReader {
  // Two entries a set. All zeroes is the empty string's key, so the cache is right from the start.
  private bits = FIRST_BITS;
  private keys = new Int32Array(8 << FIRST_BITS);
  private strings = new Array<string>(2 << FIRST_BITS).fill('');
  private misses = 0;

  /** `view` is of `bytes`, which go on for at least three more after the text. */
  read(bytes: Buffer, view: DataView, start: number, length: number): string | undefined {
    if (length > MAX_CACHED) return decode(bytes, start, start + length);
    const a = wordOf(view, start, length);
    const b = wordOf(view, start + 4, length - 4);
    const c = wordOf(view, start + 8, length - 8);
    const d = wordOf(view, start + 12, length - 12) | (length << 24);
    const mixed =
      Math.imul(a, 0x9e3779b1) ^
      Math.imul(b, 0x85ebca6b) ^
      Math.imul(c, 0xc2b2ae35) ^
      Math.imul(d, 0x27d4eb2f);
    const set = Math.imul(mixed ^ (mixed >>> 15), 0x9e3779b1) >>> (32 - this.bits);
    const { keys, strings } = this;
    const at = set << 3;
    if (keys[at] === a && keys[at + 1] === b && keys[at + 2] === c && keys[at + 3] === d)
      return strings[set * 2];
    if (keys[at + 4] === a && keys[at + 5] === b && keys[at + 6] === c && keys[at + 7] === d)
      return strings[set * 2 + 1];
    const text = decode(bytes, start, start + length);
    if (text !== undefined) this.keep(set, a, b, c, d, text);
    return text;
  }

  private keep(set: number, a: number, b: number, c: number, d: number, text: string): void {
    const { keys, strings } = this;
    const at = set << 3;
    for (let n = 0; n < 4; n++) keys[at + 4 + n] = keys[at + n];
    keys[at] = a;
    keys[at + 1] = b;
    keys[at + 2] = c;
    keys[at + 3] = d;
    strings[set * 2 + 1] = strings[set * 2];
    strings[set * 2] = text;
    if (this.bits === MAX_BITS || ++this.misses <= strings.length) return;
    // It has missed more strings than it holds, and starts again with more room.
    this.bits += 2;
    this.misses = 0;
    this.keys = new Int32Array(8 << this.bits);
    this.strings = new Array<string>(2 << this.bits).fill('');
  }
}
