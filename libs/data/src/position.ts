const VERSION = 'p1';

/** Names one unbroken history of a topic. */
export function newEpoch(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(2)), (word) =>
    word.toString(36).padStart(7, '0'),
  ).join('');
}

/**
 * `p1:<topic>:<epoch>:<sequence>`, the place just after that change. Part of the way through a snapshot no
 * sequence would do, since the rows still to come lie before it; such a position ends in `snapshot` instead.
 */
export function formatPosition(topic: string, epoch: string, sequence: number | 'snapshot'): string {
  return `${VERSION}:${topic}:${epoch}:${sequence}`;
}
