import { parsePositions, type ParsedPosition, type Point } from '../../../data/src/index.js';
import type { Filter } from '../../../sql/src/index.js';
import type { Plan } from '../plan.js';
import { startOf } from '../start.js';
import type { Topic } from '../topic.js';
import type { Audience } from './audience.js';
import type { Frame, Outlet } from './outlet.js';
import { remotePolicy } from './remote-cursor.js';

/** Writers wait for the router, so it is given only what the app has written, or what costs it one lookup. */
export interface RemoteFilters {
  /** The rows that the client gets. */
  readonly whole: Filter | undefined;
  /** The part of that which the router applies. */
  readonly routed: Filter | undefined;
  /** The rest, which is applied in the client's own turn. */
  readonly sieved: Filter | undefined;
}

export interface RemoteRequest<F extends Frame> {
  readonly name: string;
  readonly topic: Topic;
  readonly filters: RemoteFilters;
  /** Where the client stands, in the topic's present epoch. */
  readonly point: Point | undefined;
  /** The most rows in a snapshot of an append-only topic. */
  readonly history: number | undefined;
  readonly audience: Audience<F>;
  readonly outlet: Outlet<F>;
}

export function remotePlan({ name, topic, filters }: RemoteRequest<Frame>): Plan {
  const inputs = [{ topic, policy: remotePolicy(topic), filter: filters.routed, from: 'now' } as const];
  return { owner: name, options: { name }, inputs, batchSize: 0 };
}

/** The log's offset at a point, if every change since then is held and no silent commit has come between. */
export function resumeOffset({ name, topic, point }: RemoteRequest<Frame>): number | undefined {
  if (point === undefined) return undefined;
  const [from] = parsePositions(topic.feed.changes.positionAfter(point)) as ParsedPosition[];
  const { offset, snapshot } = startOf(name, topic, from, remotePolicy(topic).interest);
  return snapshot ? undefined : offset;
}
