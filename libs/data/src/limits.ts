import { RingsideError } from './errors.js';

export const MAX_ROW_BYTES = 16 * 2 ** 20;
export const MAX_COMMIT_BYTES = 512 * 2 ** 20;
export const MAX_COLUMNS = 1600;
export const MAX_NESTING = 500;

export function rowTooLarge(source: string, row: number): RingsideError {
  return new RingsideError(
    'LIMIT_EXCEEDED',
    `Source "${source}", row ${row}: a row may hold at most 16 MiB. Nothing was written.`,
    { source, row },
  );
}

export function commitTooLarge(source: string): RingsideError {
  return new RingsideError(
    'LIMIT_EXCEEDED',
    `Source "${source}": a commit may hold at most 512 MiB. Split the write. Nothing was written.`,
    { source },
  );
}
