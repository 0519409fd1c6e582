/** One step of a hash that starts from a random seed, so that nobody can choose keys that collide. */
export function mix(hash: number, word: number): number {
  const product = Math.imul(hash ^ word, 0x9e3779b1);
  return product ^ (product >>> 15);
}

/**
 * Mixes in the length, and then that many characters, one a step. Whatever the seed, a character that shared the
 * length's step could cancel it, and with two a step, a change to the top bit of one word could be undone in the next.
 */
export function mixText(seed: number, text: string, length: number): number {
  let hash = mix(seed, length);
  for (let at = 0; at < length; at++) hash = mix(hash, text.charCodeAt(at));
  return hash;
}
