import type { Entry } from '../entry.js';
import type { Journal } from './journal.js';
import type { StationSetup } from './protocol.js';
import type { Results } from './results.js';

export interface StationPlan {
  readonly thread: number;
  readonly setup: StationSetup;
  readonly results: Results;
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
  wire(journal: Journal, topics: readonly Entry[], stations: readonly StationPlan[]): Wiring;
  /** Takes views off a thread, and gives their state. It gives nothing if the thread dies first. */
  save(thread: number, views: readonly number[]): Promise<readonly unknown[]>;
  forget(thread: number, views: readonly number[]): void;
  /** Ends the other threads. */
  keepOnly(threads: ReadonlySet<number | undefined>): Promise<void>;
}
