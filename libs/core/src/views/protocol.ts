// What passes between the app and a thread that runs views, apart from rows. A station is the share of one circuit's
// views that runs on one thread.
import type { ErrorCode, LaneType } from '../../../data/src/index.js';
import type { DispatcherSettings, Link, WaitStrategy } from '../../../threads/src/index.js';
import type { SourceTime, ViewSpec } from '../../../views/src/index.js';

/** The topic of a clock commit, whose "watermark" is the time. No real topic has this name. */
export const CLOCK = '';

/** The postscript of a parcel that has a tag. The tag itself stays on the app's thread. */
export const TAGGED = 't';

/** Follows the rows that a tagged parcel made, as their postscript. The times are a profile's. */
export interface Passage {
  /** Its number in the journal. */
  readonly parcel: number;
  readonly viewStarted: number;
  readonly viewFinished: number;
}

export interface StationSetup {
  /** In dependency order. One without a `spec` is on the thread already, and one with a `spec` alone is fresh. */
  readonly views: readonly { readonly id: number; readonly spec?: ViewSpec; readonly saved?: Uint8Array }[];
  readonly sources: readonly SourceTime[];
  readonly now: number;
}

/** One view's totals. */
export interface Reading {
  /** Its index in the station. */
  readonly view: number;
  readonly stateBytes: number;
  readonly lateRows: number;
  readonly failedRows: number;
  readonly lastFailure?: string;
  readonly error?: { readonly code?: ErrorCode; readonly message: string; readonly stack?: string };
}

/** It follows the rows that it vouches for through the ring, so neither can overtake the other. */
export interface Report {
  /** How many of the journal's parcels the station has finished. */
  readonly done: number;
  /** When it needs a clock commit. */
  readonly due?: number;
  /** Those that have changed. */
  readonly readings: readonly Reading[];
}

export interface ViewWorkerSetup {
  readonly role: 'views';
  readonly dispatcher: DispatcherSettings;
}

export interface OpenStation extends StationSetup {
  readonly type: 'open';
  readonly station: number;
  readonly waitStrategy: WaitStrategy;
  readonly input: Link;
  /** For each topic of `input`. */
  readonly topics: readonly {
    readonly name: string;
    readonly lanes: readonly LaneType[];
    readonly unused: readonly number[];
  }[];
  /** It has a topic for each view. */
  readonly output: Link;
  readonly viewLanes: readonly (readonly LaneType[])[];
}

export type ToViewWorker =
  | OpenStation
  // Up to this parcel it is not to wait for credit.
  | { readonly type: 'force'; readonly station: number; readonly upTo: number }
  | { readonly type: 'close'; readonly station: number }
  | { readonly type: 'save' | 'forget'; readonly views: readonly number[] };

/** The answer to each `close` and `save`, in their order. */
export type FromViewWorker = readonly Uint8Array[];
