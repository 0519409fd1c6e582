export const COMMIT_ROWS = 1024;

export type Ticks = Record<'bid' | 'ask' | 'size' | 'at', Float64Array>;

/** Four columns as views on one buffer. */
export function ticksIn(buffer: ArrayBuffer): Ticks {
  const column = (n: number): Float64Array => new Float64Array(buffer, n * COMMIT_ROWS * 8, COMMIT_ROWS);
  return { bid: column(0), ask: column(1), size: column(2), at: column(3) };
}

export function fillTicks({ bid, ask, size, at }: Ticks, first: number): void {
  for (let n = 0; n < COMMIT_ROWS; n++) {
    bid[n] = n;
    ask[n] = n + 1;
    size[n] = 2;
    at[n] = first + n;
  }
}

export function digestTicks(
  bid: ArrayLike<number>,
  ask: ArrayLike<number>,
  size: ArrayLike<number>,
  at: ArrayLike<number>,
): number {
  let sum = 0;
  for (let n = 0; n < bid.length; n++) sum += ask[n] - bid[n] + size[n] + at[n];
  return sum;
}

export function ticksChecksum(count: number): number {
  return count * 3 + (count * (count - 1)) / 2;
}
