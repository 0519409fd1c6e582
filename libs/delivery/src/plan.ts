import type { EventType } from '../../data/src/index.js';
import type { Filter } from '../../sql/src/index.js';
import type { Reading } from './feed.js';
import type { Filters } from './filters.js';
import { CHANGES, EVENT_BITS, LOADED_ROWS, RELOADS, RESUMES, type Interest } from './interest.js';
import type { Overflow, Policy } from './policy.js';
import { parseFrom, type From } from './start.js';
import { parseSubscribeOptions, refuseOption, type Options, type Style } from './subscribe-options.js';
import type { Topic } from './topic.js';

const DEFAULT_EVENTS: readonly EventType[] = ['insert', 'update', 'delete', 'snapshot'];
/** Bounds the work of one batch, so that a large backlog or snapshot does not hold up the event loop. */
const DEFAULT_BATCH_SIZE = 16_384;

export interface SubscribeRequest {
  readonly topics: readonly Topic[];
  /** As the user gave them. */
  readonly options: unknown;
  /** Starts each error message. */
  readonly owner: string;
}

/** A subscription, checked and compiled. It can be opened any number of times. */
export interface Plan {
  readonly owner: string;
  readonly options: Options;
  readonly inputs: readonly {
    readonly topic: Topic;
    readonly policy: Policy;
    readonly filter: Filter | undefined;
    readonly from: From;
  }[];
  /** 0 for single events. */
  readonly batchSize: number;
}

function interestOf({ events = [...DEFAULT_EVENTS], from }: Options): Interest {
  const listed = events.reduce((bits, type) => bits | EVENT_BITS[type], 0);
  // A silent commit puts out of date what was built from a snapshot, and one who resumes may have had one.
  const resumes = typeof from === 'object' && 'position' in from;
  if (from !== 'snapshot' && !resumes) return listed;
  const onLoad = listed & EVENT_BITS.reset ? RELOADS : listed & EVENT_BITS.snapshot ? LOADED_ROWS : 0;
  return listed | onLoad | (resumes ? RESUMES : 0);
}

/** The types of event that a subscription could ever be given, apart from reports of missed ones. */
function possibleEvents({ from }: Options, topics: readonly Topic[]): Interest {
  const changes = topics.some(({ schema }) => schema.keyed) ? CHANGES : EVENT_BITS.insert;
  const ofSnapshots =
    from === 'snapshot' || typeof from === 'object'
      ? EVENT_BITS.snapshot | EVENT_BITS.reset | EVENT_BITS.ready
      : 0;
  return changes | ofSnapshots | EVENT_BITS.watermark;
}

function overflowOf(
  owner: string,
  { backpressure, throttle }: Options,
  { schema, settings }: Topic,
): Overflow {
  if (throttle && schema.keyed) {
    if ((backpressure ?? 'conflate') === 'conflate') return 'conflate';
    refuseOption(owner, 'throttle', `conflates the keyed topic "${schema.name}". Leave "backpressure" out.`);
  }
  if (backpressure === undefined) return settings.dispatchMode === 'channel' ? 'block' : 'drop-oldest';
  if (backpressure === 'demand') return 'block';
  // Rows without a key have nothing to fold into.
  const thins = typeof backpressure === 'object' || (backpressure === 'conflate' && !schema.keyed);
  return thins ? 'drop-oldest' : backpressure;
}

export class Planner {
  /** Thousands of subscribers tend to have the same one. */
  private lastPolicy?: Policy;

  constructor(private readonly filters: Filters) {}

  plan({ topics, owner, options: given }: SubscribeRequest, style: Style): Plan {
    const options = parseSubscribeOptions(owner, given, style);
    const { batch, backpressure } = options;
    if (options.unsafeZeroCopy && topics.length > 1)
      refuseOption(owner, 'unsafeZeroCopy', 'needs a single topic.');
    if (!(interestOf(options) & possibleEvents(options, topics)))
      refuseOption(
        owner,
        'events',
        `lists nothing that can happen. Updates and deletes need a key, and a snapshot \`from: 'snapshot'\`.`,
      );
    const froms = parseFrom(owner, options.from, topics);
    const inputs = topics.map((topic, n) => {
      const policy = this.shared({
        interest: interestOf(options),
        overflow: overflowOf(owner, options, topic),
        bufferSize: options.bufferSize ?? topic.settings.capacity,
        sample: typeof backpressure === 'object' ? (backpressure.sample as number) : 1,
        throttled: options.throttle !== undefined,
      });
      return {
        topic,
        policy,
        filter: this.filters.compile(
          topics.length > 1 ? `${owner}, topic "${topic.name}"` : owner,
          topic,
          options,
        ),
        from: froms[n],
      };
    });
    const size =
      typeof batch === 'object' ? (batch.maxSize ?? DEFAULT_BATCH_SIZE) : batch ? DEFAULT_BATCH_SIZE : 0;
    const merged = topics.length > 1 ? topics.map(({ settings }) => settings.priorityQueueCapacity) : [];
    return { owner, options, inputs, batchSize: Math.min(size, ...merged) };
  }

  private shared(policy: Policy): Policy {
    const { lastPolicy } = this;
    const same =
      lastPolicy && (Object.keys(policy) as (keyof Policy)[]).every((key) => policy[key] === lastPolicy[key]);
    return same ? lastPolicy : (this.lastPolicy = policy);
  }
}

/** A group gets every change in either `dispatchMode`, unless its own options say otherwise. */
export function forGroup(plan: Plan): Plan {
  const { inputs, options } = plan;
  if (options.backpressure !== undefined) return plan;
  const blocking = (policy: Policy): Policy =>
    policy.overflow === 'drop-oldest' ? { ...policy, overflow: 'block' } : policy;
  return { ...plan, inputs: inputs.map((input) => ({ ...input, policy: blocking(input.policy) })) };
}

/** For one of our own readers, which takes every change and watermark from now on. */
export function lossless({ settings, log }: Topic): Reading {
  const interest = CHANGES | EVENT_BITS.watermark;
  const policy: Policy = {
    interest,
    overflow: 'block',
    bufferSize: settings.capacity,
    sample: 1,
    throttled: false,
  };
  return { policy, start: { offset: log.offset } };
}
