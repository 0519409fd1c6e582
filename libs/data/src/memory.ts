// Bulk moves of memory. Where there is a `Buffer`, it does both jobs at a fraction of the standard calls' cost.

/** Below this size the cost of the call outweighs what it saves. */
const BULK_BYTES = 4096;
const NodeBuffer = typeof Buffer === 'function' ? Buffer : undefined;

/** Memory that the caller writes before anyone reads it, and that therefore need not be cleared. */
export function allocateBytes(size: number): ArrayBuffer {
  return NodeBuffer && size >= BULK_BYTES ? NodeBuffer.allocUnsafeSlow(size).buffer : new ArrayBuffer(size);
}

/** As `to.set(from, at)`, for arrays of one type that no other thread is using at these places. */
export function copyValues(from: Uint8Array, to: Uint8Array, at: number): void {
  const { byteLength } = from;
  if (!NodeBuffer || byteLength < BULK_BYTES) return to.set(from, at);
  // `set` and `copy` move shared memory a word at a time. `fill` with a pattern as long as the target is one memcpy.
  const target = NodeBuffer.from(to.buffer, to.byteOffset + at * to.BYTES_PER_ELEMENT, byteLength);
  target.fill(new Uint8Array(from.buffer, from.byteOffset, byteLength));
}
