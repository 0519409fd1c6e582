import { fromBytes } from '../../../core/src/replicating.js';
import { RingsideError } from '../../../data/src/index.js';

/** That of every form in this folder. docs/storage.md describes them, and test/stored keeps one of each. */
export const VERSION = 1;

export function checkVersion<T>(what: string, stored: unknown): T {
  const { v } = (stored ?? {}) as { v?: unknown };
  if (v === VERSION) return stored as T;
  const message = `Redis holds ${what} of format ${String(v)}, and this release reads format ${VERSION}. Upgrade nestjs-ringside.`;
  throw new RingsideError('UNKNOWN_FORMAT', message);
}

/** For a form that is stored as V8's structured clone, which has a version of its own. */
export function decodeClone<T>(what: string, bytes: Uint8Array): T {
  let stored: unknown;
  try {
    stored = fromBytes(bytes);
  } catch (cause) {
    const message =
      `Redis holds ${what} that Node ${process.versions.node} cannot read: it is damaged, or a later Node or ` +
      'a later nestjs-ringside wrote it. Run the versions that the other replicas have.';
    throw new RingsideError('UNKNOWN_FORMAT', message, {}, { cause });
  }
  return checkVersion(what, stored);
}
