import type { Entries } from '../checks/ledger.js';
import type { Usage } from '../checks/memory.js';
import type { Expectations } from '../model.js';
import type { Plan } from '../workload.js';

/** What the soak asks of the clients' process, one at a time. */
export type Order =
  | { readonly type: 'connect'; readonly plan: Plan; readonly port: number }
  | { readonly type: 'disturb' }
  | { readonly type: 'recover' }
  | { readonly type: 'compare'; readonly expected: Expectations }
  | { readonly type: 'measure' }
  | { readonly type: 'close' };

export interface Answer extends Entries {
  readonly usage?: Usage;
}
