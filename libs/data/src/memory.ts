// Bulk moves of memory. Where there is a `Buffer`, it does both jobs at a fraction of the standard calls' cost.

/** Below this size the cost of the call outweighs what it saves. */
const BULK_BYTES = 4096;
const NodeBuffer = typeof Buffer === 'function' ? Buffer : undefined;

/** Memory that the caller writes before anyone reads it, and that therefore need not be cleared. */
export function allocateBytes(size: number): ArrayBuffer {
  return NodeBuffer && size >= BULK_BYTES ? NodeBuffer.allocUnsafeSlow(size).buffer : new ArrayBuffer(size);
}

/** As `to.set(from.subarray(start, start + count), at)`, for arrays of one type, of which only `from` may be shared. */
export function copyValues(from: Uint8Array, start: number, count: number, to: Uint8Array, at: number): void {
  const width = from.BYTES_PER_ELEMENT;
  if (!NodeBuffer || count * width < BULK_BYTES || from.buffer instanceof ArrayBuffer)
    to.set(count === from.length ? from : from.subarray(start, start + count), at);
  else copyBytes(from, start, count, NodeBuffer.from(to.buffer), to.byteOffset + at * width);
}

/** Copies `count` values to a byte offset. Either side may be shared, if no other thread is using these places. */
export function copyBytes(from: Uint8Array, start: number, count: number, to: Buffer, offset: number): void {
  const width = from.BYTES_PER_ELEMENT;
  const bytes = new Uint8Array(from.buffer, from.byteOffset + start * width, count * width);
  // `set` and `copy` move shared memory a word at a time. `fill` with a pattern as long as the target is one memcpy.
  if (bytes.length < BULK_BYTES / 4) to.set(bytes, offset);
  else to.fill(bytes, offset, offset + bytes.length);
}
