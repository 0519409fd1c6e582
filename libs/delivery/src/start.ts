import { parsePositions, preview, RingsideError, type ParsedPosition } from '../../data/src/index.js';
import type { Start } from './cursor.js';
import { EVENT_BITS, LOADED_ROWS, RELOADS, type Interest } from './interest.js';
import type { Options } from './subscribe-options.js';
import type { Topic } from './topic.js';

/** Where one topic of a subscription is to begin. */
export type From = 'now' | 'snapshot' | 'earliest' | ParsedPosition | { readonly time: number };

function invalid(owner: string, reason: string): never {
  throw new RingsideError('INVALID_POSITION', `${owner}: ${reason}`);
}

/** Gives each topic its part of the option. */
export function parseFrom(owner: string, from: Options['from'] = 'now', topics: readonly Topic[]): From[] {
  if (typeof from === 'string') return topics.map(() => from);
  const { position, timestamp: time } = from;
  if (time !== undefined) return topics.map(() => ({ time }));
  const positions = typeof position === 'string' ? parsePositions(position) : undefined;
  if (!positions)
    invalid(
      owner,
      `${preview(position)} is not a position. Pass the \`position\` of a change or a subscription, unchanged.`,
    );
  const theirs = positions
    .map(({ topic }) => `"${topic}"`)
    .sort()
    .join(', ');
  const ours = topics
    .map(({ name }) => `"${name}"`)
    .sort()
    .join(', ');
  if (theirs !== ours) invalid(owner, `the position is one of ${theirs}, not of ${ours}.`);
  return topics.map(({ name }) => positions.find(({ topic }) => topic === name) as ParsedPosition);
}

/** Whether it is a position in the topic's epoch that the log has not come to. */
export function isAhead({ log, feed }: Topic, from: From): boolean {
  if (typeof from === 'string' || 'time' in from || from.epoch !== feed.changes.epoch) return false;
  return (from.sequence ?? 0) > log.sequence || (from.loadedTo ?? 0) > log.loadedTo;
}

export function refuseFuture(owner: string, { log, feed }: Topic, from: From): void {
  if (typeof from === 'string' || !('time' in from)) return;
  if (from.time > Math.max(log.timestamp, feed.scheduler.clock.now()) + 1)
    invalid(owner, `the timestamp ${new Date(from.time).toISOString()} is in the future.`);
}

/** `heldFrom` is the offset from which the log has been kept for handlers that had not been bound. */
export function startOf(
  owner: string,
  topic: Topic,
  from: From,
  interest: Interest,
  heldFrom?: number,
): Start {
  const { log, feed, name } = topic;
  if (from === 'now') return { offset: heldFrom ?? log.offset };
  // A replica's topic had a past before it was held.
  if (from === 'snapshot')
    return heldFrom === undefined || topic.replication
      ? { offset: log.offset, snapshot: 'current' }
      : { offset: heldFrom, snapshot: 'empty' };
  const earliest = Math.min(log.earliest, heldFrom === undefined ? Infinity : log.sequenceAt(heldFrom));
  if (from === 'earliest') return { offset: log.offsetAfter(earliest) };

  const lost = (reason: string): Start => {
    if (interest & EVENT_BITS.reset) return startOf(owner, topic, 'snapshot', interest, heldFrom);
    const advice = `Start from 'snapshot', or list "reset" and "snapshot" in \`events\` to get one whenever this happens.`;
    throw new RingsideError('POSITION_EXPIRED', `${owner}: ${reason} ${advice}`, { topic: name });
  };
  if ('time' in from) {
    refuseFuture(owner, topic, from);
    // Nothing is known of the time before the topic started. One who can be told so is.
    if (from.time < topic.startedAt && interest & EVENT_BITS.reset)
      return startOf(owner, topic, 'snapshot', interest, heldFrom);
    const sequence = log.sequenceBefore(from.time);
    return sequence < earliest
      ? lost(`the log of "${name}" no longer reaches back to that time.`)
      : { offset: log.offsetAfter(sequence) };
  }
  const { sequence, epoch, loadedTo } = from;
  if (epoch !== feed.changes.epoch)
    return lost(`the position is from before "${name}" last started, and that history is gone.`);
  if (sequence === undefined) return lost(`the position is in the middle of a snapshot of "${name}".`);
  if (isAhead(topic, from) && topic.replication)
    return lost(`the position is beyond all that this replica has of "${name}".`);
  if (isAhead(topic, from))
    invalid(owner, `the position is in the future: "${name}" has had only ${log.sequence} changes.`);
  if (sequence < earliest)
    return lost(
      `the position is ${log.sequence - sequence} changes old, and the log of "${name}" holds ${log.sequence - earliest}.`,
    );
  const offset = Math.max(log.offsetAfter(sequence), loadedTo ?? 0);
  const missedLoad = sequence <= log.loadedAt && offset < log.loadedTo;
  // Where the log begins at this sequence, a silent commit just before its beginning may have been let go.
  const mayBeGone =
    loadedTo !== log.loadedTo &&
    sequence <= log.loadedAt &&
    log.firstOffset > (loadedTo ?? 0) &&
    offset === log.firstOffset;
  const unseen = (interest & RELOADS && missedLoad) || (interest & (RELOADS | LOADED_ROWS) && mayBeGone);
  return unseen
    ? lost(`rows were loaded into "${name}" since the position, and the log no longer holds them.`)
    : { offset };
}
