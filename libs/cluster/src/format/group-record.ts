// What the directory stores for a group, as JSON, and the fields of a dead letter.
import type { From, Item } from '../../../core/src/replicating.js';
import {
  formatPosition,
  parsePositions,
  pointOf,
  toError,
  type ParsedPosition,
} from '../../../data/src/index.js';
import type { Place } from './place.js';
import type { DeadLetter } from '../store/store.js';
import { damaged, decodeJson, isCount, isText, VERSION } from './version.js';

/** Where a group goes on in one topic. It has finished with every entry up to `id`, which may be well before `from`. */
export interface Bookmark extends Place {
  readonly from: Exclude<From, 'now'>;
}

export function isPosition(from: From): from is ParsedPosition {
  return typeof from === 'object' && 'epoch' in from;
}

interface Stored extends Place {
  /** A position, `earliest`, `snapshot`, or a time in epoch milliseconds. */
  readonly from: string | number;
}

export function encodeBookmarks(bookmarks: ReadonlyMap<string, Bookmark>): string {
  const topics = Array.from(bookmarks, ([name, { stream, id, from }]): [string, Stored] => {
    if (typeof from === 'string') return [name, { stream, id, from }];
    return [
      name,
      { stream, id, from: 'time' in from ? from.time : formatPosition(name, from.epoch, pointOf(from)) },
    ];
  });
  return JSON.stringify({ v: VERSION, topics });
}

export function decodeBookmarks(text: string): Map<string, Bookmark> {
  const what = "a group's position";
  const { topics } = decodeJson<{ topics: [string, Stored][] }>(what, text, (stored) =>
    stored.topics.every(([name, { stream, id }]) => isText(name) && isText(stream) && isCount(id)),
  );
  const parse = (name: string, from: Stored['from']): Bookmark['from'] => {
    if (Number.isFinite(from)) return { time: from as number };
    if (from === 'earliest' || from === 'snapshot') return from;
    const position = typeof from === 'string' ? parsePositions(from)?.[0] : undefined;
    if (position?.topic !== name) throw damaged(what);
    return position;
  };
  return new Map(topics.map(([name, stored]) => [name, { ...stored, from: parse(name, stored.from) }]));
}

export function deadLetterOf(item: Item, topics: string, error: Error, attempts: number): DeadLetter {
  const letter = {
    v: String(VERSION),
    topic: 'topic' in item ? item.topic : topics,
    error: error.message,
    attempts: String(attempts),
  };
  try {
    const position = 'position' in item ? item.position : '';
    return { ...letter, position, events: JSON.stringify(Symbol.iterator in item ? [...item] : [item]) };
  } catch (thrown) {
    // A batch that was only lent has gone by now.
    return { ...letter, position: '', events: '[]', error: `${error.message} (${toError(thrown).message})` };
  }
}
