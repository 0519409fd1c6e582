import type { Entry } from '../entry.js';
import type { ViewEntry } from './view-entry.js';

/** Whoever runs the catalog's views: this process alone, or a cluster. */
export interface Views {
  readonly idle: boolean;
  /** Those that may be used. */
  readonly threads: readonly number[];
  lagOf(view: ViewEntry): number;
  /** Resolves once what runs is as the catalog now says. It may be called within a write. */
  deploy(): Promise<void>;
  /** Resolves once all that has been written by now has reached these topics, whether or not they have room. */
  flushTo(topics: readonly Entry[]): Promise<void>;
  /**
   * Resolves once all that has been written by now is in the views' topics. `ifFull` says what to do about a view whose
   * subscriber leaves it no room: wait, time out as a write does, or have the view go on regardless.
   */
  caughtUp(ifFull?: 'wait' | 'time out' | 'hurry'): Promise<void>;
  close(): Promise<void>;
}
