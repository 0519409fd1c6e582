import type { Untyped } from './api.js';

/** The rows of one snapshot and of the changes since. What is staged shows only once it is committed. */
export interface RowSet {
  /** A `null` row is a delete. */
  stage(key: string | null, row: Untyped | null): void;
  /** `order` is every key, if the server does the sorting. */
  commit(order?: readonly string[]): void;
  /** Forgets what is staged, which a resume sends again. */
  discard(): void;
  /** A new array of the rows to show. */
  read(): Untyped[];
}
