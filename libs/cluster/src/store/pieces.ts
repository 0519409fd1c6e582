import { allocateBytes } from '../../../data/src/index.js';

/** Views of `data`, none longer than `size`. There is always one. */
export function split(data: Uint8Array, size: number): Buffer[] {
  const pieces: Buffer[] = [];
  for (let start = 0; start === 0 || start < data.length; start += size) {
    pieces.push(Buffer.from(data.buffer, data.byteOffset + start, Math.min(size, data.length - start)));
  }
  return pieces;
}

/** A copy even of one piece, which is an unaligned view of all that the socket read with it. */
export function join(pieces: readonly Uint8Array[]): Uint8Array {
  const whole = new Uint8Array(allocateBytes(pieces.reduce((size, piece) => size + piece.length, 0)));
  let offset = 0;
  for (const piece of pieces) {
    whole.set(piece, offset);
    offset += piece.length;
  }
  return whole;
}
