import type * as Ring from '../libs/ring/src/index.js';

/** The package does not export its rings, so `notify` alone takes them from the build by path. */
export const ring = (await import(
  new URL('../../esm/ring/src/index.js', import.meta.url).href
)) as typeof Ring;

export const CAPACITY = 16_384;
/** The bare ring: a head, a tail and the items, each on cache lines of their own. */
export const BARE = { head: 0, tail: 32, items: 64 };

export interface DrainRequest {
  readonly buffer: SharedArrayBuffer;
  readonly bare: boolean;
  readonly count: number;
}
