import { RingsideError, type Commit, type Note, type Rows, type Stager } from '../../../data/src/index.js';
import type { DeliverySettings, Stall } from '../../../delivery/src/index.js';

/** A source as one thread's writers see it: the log itself on the app's thread, a link on any other. */
export interface Destination {
  readonly stager: Stager;
  readonly settings: DeliverySettings;
  /** Checks one row and commits it, or answers `false` if there is no room. */
  tryRow(row: unknown): boolean;
  /** Where a commit may not be made within the call: makes one that has room, or answers `false`. */
  tryNoted?(rows: Rows, note: Note): boolean;
  hasRoom(): boolean;
  /** Whether a write that must not wait can still go in. */
  hasReserve(): boolean;
  /** Throws if the source takes no write at all now, or none that `adds` rows. */
  assertOpen(adds: boolean): void;
  /** Has `watcher` called when there may be room. */
  watch(watcher: () => void): () => void;
  stall(): Stall | undefined;
  /** Resolves when a writer that has used up its slice may go on, if that is not simply on the next turn. */
  nextTurn?(): Promise<void>;
  /** Where a row is not safe once `tryRow` has taken it: resolves when the last one is. */
  stored?(): Promise<void>;
  /** What keeps it from having room, if that is no subscriber, and since when on the clock of `performance.now()`. */
  obstacle?(): { readonly error: RingsideError; readonly since: number } | undefined;
}

/** The destination of the app's own writes. */
export interface SourceDestination extends Destination {
  /** There once it takes no more writes. */
  refusal: (() => Error) | undefined;
  /** Hears that a write has to wait. */
  onWait: (() => void) | undefined;
}

/** Puts commits in their one order. */
export interface Sequencer<D extends Destination = Destination> {
  /** Takes an admitted commit. It gives a promise if the commit cannot be made within the call. */
  commit(commit: Commit<D>): Promise<void> | undefined;
}

export function stateFull(source: string, maxStateBytes: number): RingsideError {
  return new RingsideError(
    'STATE_FULL',
    `Source "${source}": its table has reached maxStateBytes (${maxStateBytes}). Delete rows or raise the setting. ` +
      'Nothing was written.',
    { source },
  );
}
