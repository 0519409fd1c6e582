import { isUtf8 } from 'node:buffer';
import { MAX_SHORT_TEXT, ShortStrings } from '../../../data/src/index.js';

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

/** Decodes UTF-8. Each string is decoded by itself, so none is a slice that keeps a longer one alive. */
export class TextReader {
  private readonly strings = new ShortStrings(13);

  /** `view` is of `bytes`, which go on for at least three more after the text. */
  read(bytes: Buffer, view: DataView, start: number, length: number): string | undefined {
    if (length > MAX_SHORT_TEXT) return decode(bytes, start, start + length);
    const a = wordOf(view, start, length);
    const b = wordOf(view, start + 4, length - 4);
    const c = wordOf(view, start + 8, length - 8);
    const d = wordOf(view, start + 12, length - 12) | (length << 24);
    const known = this.strings.find(a, b, c, d);
    if (known !== undefined) return known;
    const text = decode(bytes, start, start + length);
    return text === undefined ? text : this.strings.keep(a, b, c, d, text);
  }
}
