import { createHash, randomUUID } from 'node:crypto';
import type { ChangeEvent } from '../../../core/src/public.js';
import { eventJson } from './event-json.js';

/** The events of one request. */
export interface Parcel {
  /** Its idempotency key. */
  readonly id: string;
  readonly events: readonly ChangeEvent[];
  /** The events, as a JSON array. */
  readonly json: string;
}

function parcelOf(sender: string, events: readonly ChangeEvent[], texts: readonly string[]): Parcel {
  const json = `[${texts.join()}]`;
  // A change's position sets it apart from every other. Two signals can be alike, and still be two.
  const content = events.some((event) => 'row' in event) ? json : randomUUID();
  const hash = createHash('sha256').update(sender).update(content).digest('hex');
  return { id: `msg_${hash.slice(0, 32)}`, events, json };
}

/** Splits events at `maxBytes`, and before each index in `cuts`. The same input gives the same keys. */
export function* parcelsOf(
  sender: string,
  events: readonly ChangeEvent[],
  maxBytes: number,
  cuts: ReadonlySet<number>,
): Generator<Parcel> {
  const texts = events.map(eventJson);
  let start = 0;
  let bytes = 0;
  for (const [at, text] of texts.entries()) {
    const size = Buffer.byteLength(text) + 1;
    if (at > start && (cuts.has(at) || bytes + size > maxBytes)) {
      yield parcelOf(sender, events.slice(start, at), texts.slice(start, at));
      start = at;
      bytes = 0;
    }
    bytes += size;
  }
  yield parcelOf(sender, events.slice(start), texts.slice(start));
}
