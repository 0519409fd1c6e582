import { RingsideError } from '../../../data/src/index.js';

/** That of every form in this folder. docs/storage.md describes them, and test/stored keeps one of each. */
export const VERSION = 1;

export function checkVersion<T>(what: string, stored: unknown): T {
  const { v } = stored as { v?: unknown };
  if (v === VERSION) return stored as T;
  const message = `Redis holds ${what} of format ${String(v)}, and this release reads format ${VERSION}. Upgrade nestjs-ringside.`;
  throw new RingsideError('UNKNOWN_FORMAT', message);
}
