import type { Ledger } from '../checks/ledger.js';
import type { Expectations } from '../model.js';
import type { Workload } from '../workload.js';

export interface Interest {
  readonly topic: string;
  readonly lane?: number;
}

export interface Setting {
  readonly port: number;
  readonly workload: Workload;
  readonly ledger: Ledger;
}

/** One connection, which reconnects by itself and checks all that it gets. */
export interface Remote {
  /** Stops reading from its socket. */
  pause(): void;
  resume(): void;
  /** One entry for each of its subscriptions. */
  differences(expected: Expectations): (string | undefined)[];
  close(): void;
}

export function describe(transport: string, { topic, lane }: Interest): string {
  return `${transport} client of ${topic}${lane === undefined ? '' : `, lane ${lane}`}`;
}
