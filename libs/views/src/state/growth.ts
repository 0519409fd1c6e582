/** The array itself if it has this index, or else a copy that is at least twice as long and ends in zeros. */
export function withRoom<T extends Int32Array | Float64Array>(array: T, index: number): T {
  return index < array.length ? array : longer(array, index);
}

function longer<T extends Int32Array | Float64Array>(array: T, index: number): T {
  const copy = new (array.constructor as new (length: number) => T)(Math.max(index + 1, 2 * array.length));
  copy.set(array);
  return copy;
}
