import {
  accepting,
  duration,
  flag,
  integer,
  oneOf,
  parseOptions,
  type Duration,
  type Parsed,
  type Rule,
} from '../../data/src/index.js';
import type { DeliverySettings } from '../../delivery/src/index.js';
import type { DispatcherSettings, WaitStrategy } from '../../threads/src/index.js';

/** Settings of a topic. They resolve from its entry in `topics`, then its module, then `forRoot`, then the default. */
export interface TopicSettings {
  /** Picks the default backpressure: `'block'` for `'channel'` (the default), `'drop-oldest'` for `'broadcast'`. */
  readonly dispatchMode?: 'channel' | 'broadcast';
  /** The changes that the log holds, and that a subscriber may fall behind by default. Default 65,536. */
  readonly capacity?: number;
  /** The same bound in bytes. Default 64 MiB. */
  readonly maxBytes?: number;
  /** The size of a keyed source's table at which pushes are refused, and of a view's state at which it stops. Default 1 GiB. */
  readonly maxStateBytes?: number;
  /** How long a write waits for a subscriber that makes no progress. Default 5 s. */
  readonly slowSubscriberTimeout?: Duration;
  /** Default 100,000. */
  readonly maxSubscribers?: number;
  /** The most changes that a subscription to several topics merges into one batch. Default 10,000. */
  readonly priorityQueueCapacity?: number;
  /** How the dispatcher waits for a worker's next commit. Default `'adaptive'`. `'spin'` takes a whole core. */
  readonly waitStrategy?: WaitStrategy;
  /** Of a source: gives the changes of every commit a `profile`, or of one in so many from each writer. Default `false`. */
  readonly profile?: boolean | number;
}

export interface DispatcherOptions {
  /** Refs popped from all rings in one cycle. Default 4,096. */
  readonly maxDrainPerCycle?: number;
  /** Refs popped for one source in one cycle. Default 256. */
  readonly maxBatchPerSource?: number;
  /** Resolves a source's adjacent commits together. Default `true`. */
  readonly batchBySource?: boolean;
  /** Empty polls before an adaptive dispatcher yields. Default 100. */
  readonly spinIterations?: number;
  /** How long it then yields before it parks. Default 0.1 ms. */
  readonly idleTime?: Duration;
}

export interface ResolvedSettings extends DeliverySettings {
  readonly waitStrategy: WaitStrategy;
}

export const DEFAULT_SETTINGS: ResolvedSettings = {
  dispatchMode: 'channel',
  capacity: 65_536,
  maxBytes: 64 * 2 ** 20,
  maxStateBytes: 2 ** 30,
  slowSubscriberTimeout: 5000,
  maxSubscribers: 100_000,
  priorityQueueCapacity: 10_000,
  waitStrategy: 'adaptive',
  profile: 0,
};

export const DEFAULT_SHUTDOWN_TIMEOUT = 10_000;

const sampling = accepting<boolean | number>(
  'true, false or a whole number of at least 1',
  (value) => typeof value === 'boolean' || (Number.isSafeInteger(value) && (value as number) >= 1),
);
const profile: Rule<number> = (value, refuse) => Number(sampling(value, refuse));

/** A view's changes have the profiles of its sources' commits, so it has no such setting of its own. */
export const DERIVED_RULES = {
  dispatchMode: oneOf('channel', 'broadcast'),
  capacity: integer(1),
  maxBytes: integer(1),
  maxStateBytes: integer(1),
  slowSubscriberTimeout: duration,
  maxSubscribers: integer(1),
  priorityQueueCapacity: integer(1),
  waitStrategy: oneOf('adaptive', 'spin', 'park'),
};

export const TOPIC_RULES = { ...DERIVED_RULES, profile };

export type SettingsLayer = Parsed<typeof TOPIC_RULES>;

export function resolveDispatcher(owner: string, options: unknown): DispatcherSettings {
  return {
    maxDrainPerCycle: 4096,
    maxBatchPerSource: 256,
    batchBySource: true,
    spinIterations: 100,
    idleTime: 0.1,
    ...parseOptions(`${owner}, dispatcher`, options, {
      maxDrainPerCycle: integer(1),
      maxBatchPerSource: integer(1),
      batchBySource: flag,
      spinIterations: integer(0),
      idleTime: duration,
    }),
  };
}
