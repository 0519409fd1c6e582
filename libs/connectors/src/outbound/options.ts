import type { Restart, SubscribeOptions, Topics, Where } from '../../../core/src/public.js';
import {
  accepting,
  anything,
  callback,
  duration,
  integer,
  label,
  listOf,
  nested,
  objectOr,
  oneOf,
  period,
  RingsideError,
  tagOf,
  topicName,
  type Duration,
  type EventType,
  type RowOf,
  type Rule,
} from '../../../data/src/index.js';
import { FEEDER_RULES } from '../../../core/src/connectors/feeder-options.js';

/** What every one of our reactions takes. All but `name` and `restart` are options of its subscription. */
export interface ReactionOptions<T extends Topics = Topics> extends Pick<
  SubscribeOptions,
  'params' | 'from' | 'bufferSize' | 'throttle' | 'group'
> {
  /** Default: its kind and its topics, as in `webhook.orders`. */
  readonly name?: string;
  readonly restart?: Restart;
  readonly where?: Where<T extends readonly (infer Topic)[] ? RowOf<Topic> : RowOf<T>>;
  readonly events?: readonly EventType[];
  readonly backpressure?: Exclude<SubscribeOptions['backpressure'], 'demand'>;
  /** Hears of whatever is not delivered, with the batch if there is one. Default: it is logged. */
  readonly onError?: SubscribeOptions<Record<string, unknown>, EventType, true>['onError'];
}

/** What a reaction that calls a server takes too. */
export interface DeliveryOptions<T extends Topics = Topics> extends ReactionOptions<T> {
  /** `false` sends each change alone. By default a request holds what waits, up to 100 changes or about 1 MiB. */
  readonly batch?:
    boolean | { readonly maxSize?: number; readonly maxBytes?: number; readonly maxDelay?: Duration };
  /** For each attempt, which is then aborted. Default 10 s. */
  readonly timeout?: Duration;
  readonly retry?: {
    /** It counts the first. Default 5. */
    readonly attempts?: number;
    /** The first wait, which doubles. Default 500 ms. */
    readonly backoff?: Duration;
    /** Default 30 s. */
    readonly maxBackoff?: Duration;
    /** The longest wait that the server can ask for. Default 1 minute. */
    readonly maxRetryAfter?: Duration;
  };
  /** After the last attempt: fail and keep the place (the default), or report the changes and go on. */
  readonly onFailure?: 'stop' | 'skip';
}

export const REACTION_RULES = {
  name: accepting<string>(
    '1 to 200 letters, digits, "_", "." or "-"',
    (value) => typeof value === 'string' && /^[\w.-]{1,200}$/.test(value),
  ),
  restart: FEEDER_RULES.restart,
  where: accepting(
    'a SQL condition, an object or a function',
    (value) => typeof value === 'string' || typeof value === 'function' || tagOf(value) === 'Object',
  ),
  params: listOf(anything),
  from: objectOr(
    '{ position } or { timestamp }',
    nested({ position: anything, timestamp: anything }),
    oneOf('now', 'snapshot', 'earliest'),
  ),
  events: listOf(oneOf('insert', 'update', 'delete', 'snapshot', 'watermark', 'lagged', 'reset', 'ready')),
  backpressure: objectOr(
    '{ sample: n }',
    nested({ sample: integer(1) }),
    oneOf('block', 'drop-oldest', 'drop-newest', 'disconnect', 'conflate'),
  ),
  bufferSize: integer(1),
  throttle: period,
  group: label,
  onError: callback(),
};

const batch = nested({ maxSize: integer(1), maxBytes: integer(1), maxDelay: duration });

export const DELIVERY_RULES = {
  ...REACTION_RULES,
  batch: ((value, refuse) =>
    batch(value === true ? {} : value === false ? { maxSize: 1 } : value, refuse)) as typeof batch,
  timeout: period,
  retry: nested({ attempts: integer(1), backoff: duration, maxBackoff: period, maxRetryAfter: duration }),
  onFailure: oneOf('stop', 'skip'),
};

/** A rule whose refusal never shows the value. */
export function secret<T>(expected: string, test: (value: unknown) => boolean): Rule<T> {
  return (value, refuse) => (test(value) ? (value as T) : refuse(`must be ${expected}.`));
}

/** Headers or metadata, by lower-case name. Their values may be secrets. */
export function fields(validName: RegExp, reserved: RegExp): Rule<Record<string, string>> {
  return (given, refuse) => {
    if (tagOf(given) !== 'Object') refuse('must be an object of names and values.');
    const entries = Object.entries(given as object).map(([key, value]: [string, unknown]) => {
      const name = key.toLowerCase();
      if (!validName.test(name)) refuse('has a name with a character that is not allowed.');
      if (reserved.test(name)) refuse(`cannot set "${name}".`);
      if (typeof value !== 'string' || !/^[ -~]*$/.test(value))
        refuse(`needs a string of printable ASCII for "${name}".`);
      return [name, value as string] as const;
    });
    return Object.fromEntries(entries);
  };
}

export function missing(owner: string, option: string): never {
  throw new RingsideError('INVALID_OPTION', `${owner}: option "${option}" is missing.`, { option });
}

/** How messages name a factory's call, and the name of what it makes if none is given. */
export function naming(factory: string, kind: string, topics: Topics): { owner: string; fallback: string } {
  const names = [topics].flat().map((topic) => topicName(topic, `${factory}()`));
  if (names.length === 0) throw new RingsideError('INVALID_OPTION', `${factory}() needs a topic or more.`);
  return { owner: `${factory}(${names.join(', ')})`, fallback: [kind, ...names].join('.').slice(0, 200) };
}
