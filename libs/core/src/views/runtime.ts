import type { Commit, Schema } from '../../../data/src/index.js';
import type { WaitStrategy } from '../../../threads/src/index.js';
import type { ViewSpec } from '../../../views/src/index.js';
import type { Credit } from '../inlet.js';
import type { ResolvedSettings } from '../settings.js';
import type { Journal } from './journal.js';
import type { Passage, Report, StationSetup } from './protocol.js';

/** A topic that a journal's parcels may name. */
export interface WiredTopic {
  readonly name: string;
  readonly topic: { readonly schema: Schema };
  readonly settings: ResolvedSettings;
}

export interface WiredView extends WiredTopic {
  readonly topic: Credit & { readonly schema: Schema; readonly feed: { hasRoom(): boolean } };
  readonly spec: ViewSpec;
  readonly waitStrategy: WaitStrategy;
}

/** The app's end of a station. */
export interface StationResults {
  readonly views: readonly WiredView[];
  /** Its parts are of those views, and their rows are borrowed. */
  write(commit: Commit<WiredView>, passage?: Passage): void;
  report(report: Report): void;
  /** The station has gone. */
  abandon(): void;
}

export interface StationPlan {
  readonly thread: number;
  readonly setup: StationSetup;
  readonly results: StationResults;
}

/** Carries one circuit's journal to its stations, and their changes back. */
export interface Wiring {
  /** The journal has grown, or stations have finished some of it. It may be called within a write. */
  wake(): void;
  /** Has the stations go on to this parcel without waiting for room. */
  force(upTo: number): void;
  /** Call it once they have finished the journal. Their views stay on their threads. */
  close(): Promise<void>;
}

/** Where views run: on worker threads, or inline. */
export interface Runtime {
  /** Those that may be used. A worker starts when it is first needed. */
  readonly threads: readonly number[];
  /** `topics` are all that the journal's parcels name. */
  wire(journal: Journal, topics: readonly WiredTopic[], stations: readonly StationPlan[]): Wiring;
  /** The state of views that are between steps. It gives nothing if the thread dies first. */
  save(thread: number, views: readonly number[]): Promise<readonly Uint8Array[]>;
  forget(thread: number, views: readonly number[]): void;
  /** Ends the other threads. */
  keepOnly(threads: ReadonlySet<number | undefined>): Promise<void>;
}
