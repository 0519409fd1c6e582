const VERSION = 'p1';
const POSITION = /^p1:([\w.-]{1,200}):([\da-z]{14}):(?:snapshot|(0|[1-9]\d{0,14})(?:\+([1-9]\d{0,14}))?)$/;

/**
 * A place in one history of a topic: the sequence of the change before it. A silent commit has no sequence, so a
 * place just after one adds the log's offset there. Part of the way through a snapshot no sequence would do, since
 * the rows still to come lie before it.
 */
export type Point = number | `${number}+${number}` | 'snapshot';

export interface ParsedPosition {
  readonly topic: string;
  readonly epoch: string;
  /** Not there in the middle of a snapshot. */
  readonly sequence: number | undefined;
  readonly loadedTo: number | undefined;
}

/** Names one unbroken history of a topic. */
export function newEpoch(): string {
  return Array.from(crypto.getRandomValues(new Uint32Array(2)), (word) =>
    word.toString(36).padStart(7, '0'),
  ).join('');
}

export function formatPosition(topic: string, epoch: string, point: Point): string {
  return `${VERSION}:${topic}:${epoch}:${point}`;
}

export function pointOf({ sequence, loadedTo }: ParsedPosition): Point {
  if (sequence === undefined) return 'snapshot';
  return loadedTo === undefined ? sequence : `${sequence}+${loadedTo}`;
}

/** The position of a subscription to several topics. */
export function joinPositions(positions: readonly string[]): string {
  return positions.join(',');
}

/** One for each topic, or `undefined` if the text is no position. */
export function parsePositions(text: string): ParsedPosition[] | undefined {
  const positions: ParsedPosition[] = [];
  const number = (digits: string | undefined): number | undefined => (digits ? Number(digits) : undefined);
  for (const part of text.split(',')) {
    const match = POSITION.exec(part);
    if (!match) return undefined;
    const [, topic, epoch, sequence, loadedTo] = match;
    positions.push({ topic, epoch, sequence: number(sequence), loadedTo: number(loadedTo) });
  }
  return positions;
}
