import {
  accepting,
  callback,
  flag,
  integer,
  label,
  listOf,
  oneOf,
  parseOptions,
  RingsideError,
  type EventType,
} from '../../data/src/index.js';
import type { SubscribeOptions } from './api.js';
import type { CursorOptions } from './cursor.js';
import type { DeliverySettings } from './settings.js';

export type ResolvedOptions = CursorOptions & Omit<SubscribeOptions, keyof CursorOptions>;

const CHANGES: readonly EventType[] = ['insert', 'update', 'delete', 'snapshot'];
const SNAPSHOT_EVENTS: readonly EventType[] = ['snapshot', 'reset', 'ready'];

export const SUBSCRIBE_RULES = {
  from: oneOf('now', 'snapshot'),
  events: listOf(oneOf<EventType>(...CHANGES, 'watermark', 'lagged', 'reset', 'ready')),
  backpressure: oneOf('block', 'drop-oldest'),
  bufferSize: integer(1),
  batch: flag,
  unsafeZeroCopy: flag,
  name: label,
  signal: accepting<AbortSignal>(
    'an AbortSignal',
    (value) => typeof (value as Partial<AbortSignal> | null)?.addEventListener === 'function',
  ),
  onError: callback<(error: Error) => unknown>(),
  onComplete: callback<() => unknown>(),
};

/** `owner` starts each error message. */
export function resolveOptions(owner: string, options: unknown, settings: DeliverySettings): ResolvedOptions {
  const resolved: ResolvedOptions = {
    from: 'now',
    events: CHANGES,
    backpressure: settings.dispatchMode === 'channel' ? 'block' : 'drop-oldest',
    bufferSize: settings.capacity,
    ...parseOptions(owner, options, SUBSCRIBE_RULES),
  };
  const refuse = (option: string, reason: string): never => {
    throw new RingsideError('INVALID_OPTION', `${owner}: option "${option}" ${reason}`, { option });
  };
  if (resolved.events.length === 0) refuse('events', 'is empty, so nothing would be delivered.');
  if (resolved.unsafeZeroCopy && !resolved.batch) refuse('unsafeZeroCopy', 'needs `batch: true`.');
  if (resolved.from === 'snapshot' && !SNAPSHOT_EVENTS.some((type) => resolved.events.includes(type))) {
    refuse('events', `leaves out "snapshot", so \`from: 'snapshot'\` would deliver no rows.`);
  }
  return resolved;
}
