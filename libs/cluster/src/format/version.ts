import { fromBytes } from '../../../core/src/replicating.js';
import { RingsideError } from '../../../data/src/index.js';

/** That of every form in this folder. docs/storage.md describes them, and test/stored keeps one of each. */
export const VERSION = 1;

/** Whether what has been read has the shape that its readers count on. To throw is to say no. */
type IsSound<T> = (stored: T) => boolean;

export const isText = (value: unknown): boolean => typeof value === 'string';
export const isCount = (value: unknown): boolean => Number.isSafeInteger(value) && (value as number) >= 0;

export function damaged(what: string, cause?: unknown): RingsideError {
  const message = `Redis holds ${what} that cannot be read: it is damaged, or another program wrote it.`;
  return new RingsideError('UNKNOWN_FORMAT', message, {}, { cause });
}

function checked<T>(what: string, stored: unknown, isSound: IsSound<T>): T {
  const { v } = (stored ?? {}) as { v?: unknown };
  if (typeof v === 'number' && v !== VERSION) {
    const message = `Redis holds ${what} of format ${v}, and this release reads format ${VERSION}. Upgrade nestjs-ringside.`;
    throw new RingsideError('UNKNOWN_FORMAT', message);
  }
  try {
    if (v === VERSION && isSound(stored as T)) return stored as T;
  } catch (cause) {
    throw damaged(what, cause);
  }
  throw damaged(what);
}

export function parseJson(what: string, text: string): unknown {
  try {
    return JSON.parse(text);
  } catch (cause) {
    throw damaged(what, cause);
  }
}

export function decodeJson<T>(what: string, text: string, isSound: IsSound<T>): T {
  return checked(what, parseJson(what, text), isSound);
}

/** For a form that is stored as V8's structured clone, which has a version of its own. */
export function decodeClone<T>(what: string, bytes: Uint8Array, isSound: IsSound<T>): T {
  let stored: unknown;
  try {
    stored = fromBytes(bytes);
  } catch (cause) {
    const message =
      `Redis holds ${what} that Node ${process.versions.node} cannot read: it is damaged, or a later Node or ` +
      'a later nestjs-ringside wrote it. Run the versions that the other replicas have.';
    throw new RingsideError('UNKNOWN_FORMAT', message, {}, { cause });
  }
  return checked(what, stored, isSound);
}
