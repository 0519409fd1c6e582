import type { Item } from './inbox.js';
import type { Plan } from './plan.js';
import type { Subscriber } from './subscriber.js';

/** What a topic knows of the cluster whose order it follows. */
export interface Replication {
  /** The same on every replica. It is not there on a topic that only stands in until the cluster has been reached. */
  readonly secret: string | undefined;
  /** Resolves once the topic, or its successor, has all that any replica had at the call. */
  caughtUp(): Promise<void>;
}

/** A subscriber's part in a group. It decides when the subscriber reads, and from where. */
export interface GroupMember {
  /** The changes that wait for it, beyond those that its cursors know of. */
  readonly unread: number;
  /** It is called before the subscriber's cursors change their flow, and once more when it ends. */
  wants(flowing: boolean): void;
  /** Every attempt at this item has failed. */
  gaveUp(item: Item, error: Error, attempts: number): void;
}

/** `fromOffsets` are where the plan's inputs would start with `from: 'now'`. */
export type JoinGroup = (
  subscriber: Subscriber,
  plan: Plan,
  fromOffsets: readonly number[],
  isHandler: boolean,
) => GroupMember;
