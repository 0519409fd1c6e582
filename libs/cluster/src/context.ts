import { randomBytes } from 'node:crypto';
import type { ClusterHost } from '../../core/src/replicating.js';
import type { Ledger } from './ledger.js';
import type { Settings } from './options.js';
import type { Setbacks } from './setbacks.js';
import type { Store } from './store/store.js';
import type { Workload } from './workload.js';

/** What all the parts of one replica share. */
export interface Context extends ClusterHost {
  readonly settings: Settings;
  readonly store: Store;
  /** Its host, its process and a random part. */
  readonly replica: string;
  readonly workload: Workload;
  readonly setbacks: Setbacks;
  /** Aborted when the app has closed. */
  readonly closed: AbortSignal;
  /** The same object for one name. */
  ledger(stream: string): Ledger;
}

export function newToken(): string {
  return randomBytes(12).toString('base64url');
}
