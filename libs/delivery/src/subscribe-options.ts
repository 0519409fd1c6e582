import {
  accepting,
  anything,
  callback,
  duration,
  flag,
  integer,
  label,
  listOf,
  nested,
  objectOr,
  oneOf,
  parseOptions,
  period,
  RingsideError,
  tagOf,
  time,
  type EventType,
  type Parsed,
} from '../../data/src/index.js';
import type { Item } from './inbox.js';
import { EVENT_BITS } from './interest.js';

/** Only a callback has calls to overlap, time, or make again. */
export type Style = 'channel' | 'callback' | 'Observable';

export const FILTER_RULES = {
  where: accepting<string | object>(
    'a SQL condition, an object or a function',
    (value) => typeof value === 'string' || typeof value === 'function' || tagOf(value) === 'Object',
  ),
  params: listOf(anything),
};

const CALL_RULES = {
  concurrency: integer(1),
  timeout: period,
  retry: nested({ attempts: integer(1), backoff: duration }),
  onFailure: oneOf('skip', 'stop'),
};

export const SUBSCRIBE_RULES = {
  ...FILTER_RULES,
  ...CALL_RULES,
  from: objectOr(
    '{ position } or { timestamp }',
    nested({ position: anything, timestamp: time }),
    oneOf('now', 'snapshot', 'earliest'),
  ),
  events: listOf(oneOf(...(Object.keys(EVENT_BITS) as EventType[]))),
  backpressure: objectOr(
    '{ sample: n }',
    nested({ sample: integer(1) }),
    oneOf('block', 'drop-oldest', 'drop-newest', 'disconnect', 'conflate', 'demand'),
  ),
  bufferSize: integer(1),
  batch: objectOr('{ maxSize, maxDelay }', nested({ maxSize: integer(1), maxDelay: duration }), flag),
  throttle: period,
  unsafeZeroCopy: flag,
  group: label,
  name: label,
  signal: accepting<AbortSignal>(
    'an AbortSignal',
    (value) => typeof (value as Partial<AbortSignal> | null)?.addEventListener === 'function',
  ),
  onError: callback<(error: Error, item?: Item) => unknown>(),
  onComplete: callback<() => unknown>(),
};

export type Options = Parsed<typeof SUBSCRIBE_RULES>;

export function refuseOption(owner: string, option: string, reason: string): never {
  throw new RingsideError('INVALID_OPTION', `${owner}: option "${option}" ${reason}`, { option });
}

/** Checks each option, and that they make sense together. `owner` starts each error message. */
export function parseSubscribeOptions(owner: string, given: unknown, style: Style): Options {
  const options = parseOptions(owner, given, SUBSCRIBE_RULES);
  const { from, events, backpressure, retry, unsafeZeroCopy } = options;
  const refuse = (option: string, reason: string): never => refuseOption(owner, option, reason);
  const ofCalls = (Object.keys(CALL_RULES) as (keyof Options)[]).filter(
    (name) => options[name] !== undefined,
  );
  if (style !== 'callback' && ofCalls.length > 0)
    refuse(ofCalls[0], `is about calls, and the ${style} makes none. Use onChange() or @OnChange.`);
  if (events?.length === 0) refuse('events', 'is empty, so nothing would be delivered.');
  if (from === 'snapshot' && events && !events.some((type) => ['snapshot', 'reset', 'ready'].includes(type)))
    refuse('events', `leaves out "snapshot", so \`from: 'snapshot'\` would deliver no rows.`);
  if (typeof from === 'object' && Object.keys(from).length !== 1)
    refuse('from', 'needs either a position or a timestamp.');
  if (typeof from === 'object' && events?.includes('reset') && !events.includes('snapshot'))
    refuse('events', 'lists "reset" without "snapshot", so the rows that follow a reset would be lost.');
  if (typeof backpressure === 'object' && backpressure.sample === undefined)
    refuse('backpressure', 'needs a number, as in { sample: 10 }.');
  if (typeof backpressure === 'object' && options.throttle)
    refuse('throttle', 'cannot be used with sampling.');
  if (retry && retry.attempts === undefined) refuse('retry', 'needs `attempts`.');
  if (unsafeZeroCopy && !options.batch) refuse('unsafeZeroCopy', 'needs `batch: true`.');
  const outlasting = ofCalls.find((name) => name !== 'onFailure');
  if (unsafeZeroCopy && outlasting)
    refuse('unsafeZeroCopy', `is for one synchronous call, and cannot be used with "${outlasting}".`);
  return options;
}
