import { OffsetForm } from '../../../core/src/connectors/offset-form.js';
import { damaged } from '../format/version.js';

/** How far a stream has been read. It is the connector's offset. */
export interface Bookmark {
  readonly key: string;
  /** The last entry that is done with. */
  readonly id: string;
  /** How many of all the entries ever added have been read or are known to be gone. It is not known in mid-stream. */
  readonly count: number | undefined;
}

/** What `XINFO STREAM` says. */
export interface Extent {
  readonly added: number;
  readonly length: number;
  readonly firstId: string | undefined;
  readonly lastId: string;
}

const START = '0-0';
const FORM = new OffsetForm('redis', 1);
/** An id above this is taken for one that Redis made from its clock. */
const CLOCK_ID = '1000000000000-0';

export function offsetOf({ key, id, count }: Bookmark): string {
  return FORM.write(`${id} ${count ?? '?'} ${key}`);
}

export function bookmarkOf(owner: string, offset: string | undefined): Bookmark | undefined {
  const body = FORM.read(owner, offset);
  if (body === undefined) return undefined;
  const [, id, count, key] = /^(\d+-\d+) (\d+|\?) (.*)$/s.exec(body) ?? [];
  if (!id) throw damaged(`an offset of ${owner}`);
  return { id, count: count === '?' ? undefined : Number(count), key };
}

function isBefore(a: string, b: string): boolean {
  const [[time, sequence], [otherTime, otherSequence]] = [a, b].map((id) => id.split('-').map(BigInt));
  return time < otherTime || (time === otherTime && sequence < otherSequence);
}

/** `from` is `'earliest'`, `'now'` or an id. Without an extent there is no stream yet. */
export function firstBookmark(key: string, from: string, extent: Extent | undefined): Review {
  const { added = 0, length = 0, lastId = START, firstId } = extent ?? {};
  if (from === 'now') return { bookmark: { key, id: lastId, count: added } };
  if (from === 'earliest') return { bookmark: { key, id: START, count: added - length } };
  if (!isBefore(from, firstId ?? lastId)) return { bookmark: { key, id: from, count: undefined } };
  const news = `no longer has entry ${from}, so some that followed it may have been trimmed away too.`;
  return { bookmark: { key, id: from, count: added - length }, news: added > length ? news : undefined };
}

export interface Review {
  /** What the entries that were read follow. If its id is another than before, they have to be read again. */
  readonly bookmark: Bookmark;
  /** Completes "Stream x ...". */
  readonly news?: string;
}

/** Finds what has happened to a stream, other than gaining `ids`, which were read after the bookmark just before the extent. */
export function review(bookmark: Bookmark, ids: readonly string[], extent: Extent | undefined): Review {
  const { key, id, count } = bookmark;
  if (!extent) {
    if (!count || ids.length > 0) return { bookmark };
    const news = `has been deleted, with any entries after ${id}. A new one is read from its start.`;
    return { bookmark: { key, id: START, count: 0 }, news };
  }
  const { added, length, firstId, lastId } = extent;
  const isAtEnd = (ids.at(-1) ?? id) === lastId;
  if (count === undefined) return { bookmark: isAtEnd ? { key, id, count: added - ids.length } : bookmark };

  const removed = added - length;
  const isPassed = firstId === undefined || isBefore(id, firstId);
  // Entries that were trimmed just after they were read are no loss.
  const saved = firstId === undefined ? ids.length : ids.findLastIndex((each) => isBefore(each, firstId)) + 1;
  const lost = isAtEnd ? added - count - ids.length : isPassed ? removed - count - saved : 0;
  if (lost < 0 || added < count || isBefore(lastId, id)) {
    if (isPassed || isBefore(id, CLOCK_ID) || isBefore(lastId, CLOCK_ID)) {
      const news = `has been deleted and created again, and any entries that the old one had after ${id} are lost. The new one is read from its start.`;
      return { bookmark: { key, id: START, count: removed }, news };
    }
    const news = `has lost its latest entries, as after a restart or a failover of Redis. Some up to ${id} had been read, and any after that are lost.`;
    return { bookmark: { key, id: isBefore(lastId, id) ? lastId : id, count: undefined }, news };
  }
  if (lost === 0) return { bookmark };
  const news = `had ${lost} ${lost === 1 ? 'entry' : 'entries'} trimmed away or deleted unread, ${isPassed ? `after ${id}` : `up to ${lastId}`}.`;
  return { bookmark: { key, id, count: count + lost }, news };
}
