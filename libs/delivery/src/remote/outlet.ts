import type { Point, Run } from '../../../data/src/index.js';

/** A message, ready to be sent to any client of one audience. */
export interface Frame {
  readonly bytes: number;
  /** It holds no change that those clients can see. */
  readonly empty: boolean;
}

export interface Encoding<F extends Frame> {
  /** `point` is where to resume after them. With `more` they may end inside a commit. */
  changes(runs: readonly Run[], point: Point | undefined, more: boolean): F;
  /** The keys of these rows. It gives `previous` if that says the same. */
  order(runs: readonly Run[], previous: F | undefined): F;
}

/** The way to one subscription's client. No method is called within a write. */
export interface Outlet<F extends Frame> {
  /** After it has answered `false`, it wakes the subscriber once there is room. */
  hasRoom(): boolean;
  /** Whether all that was sent has left the process. */
  readonly flushed: boolean;
  send(frame: F): void;
  reset(): void;
  ready(point: Point): void;
  lagged(missed: number): void;
  /** The app is closing. What was waiting still follows, as there is room. */
  closing(): void;
  /** The last call. */
  end(reason: Ending): void;
}

/** After `replaced` the client may subscribe again at once. `stopped` is for a view, which may be started again. */
export type Ending = 'cancelled' | 'dropped' | 'closed' | 'replaced' | 'stopped';
