import { RingsideError, type ComponentState, type RingsideStatus } from '../../../core/src/index.js';

/** One reason to be down. It has no error message, since health routes are often open to anyone. */
export interface HealthProblem {
  readonly kind: 'app' | 'source' | 'view' | 'sink' | 'reaction' | 'handler' | 'cluster' | 'stream';
  readonly name: string;
  readonly reason: 'error' | 'stalled' | 'starting' | 'bootstrapping' | 'closing';
  /** That of the error, if it is a `RingsideError`. */
  readonly code?: string;
  readonly stalledBy?: string;
}

export interface Health {
  readonly status: 'up' | 'down';
  readonly problems: readonly HealthProblem[];
}

interface Part {
  readonly kind: HealthProblem['kind'];
  readonly name: string;
  readonly state?: ComponentState;
  readonly error?: Error;
  readonly stalledBy?: string;
  readonly bootstrap?: { readonly phase: string };
}

function partsOf({ sources, views, sinks, reactions, endedHandlers, cluster }: RingsideStatus): Part[] {
  return [
    ...(cluster ? [{ ...cluster, kind: 'cluster', name: 'redis' } as const] : []),
    ...(cluster?.streams ?? []).map((each) => ({ ...each, kind: 'stream' }) as const),
    ...sources.map((each) => ({ ...each, kind: 'source' }) as const),
    ...views.map((each) => ({ ...each, kind: 'view' }) as const),
    ...sinks.map((each) => ({ ...each, kind: 'sink' }) as const),
    ...reactions.map((each) => ({ ...each, kind: 'reaction' }) as const),
    ...endedHandlers.map((each) => ({ ...each, kind: 'handler', state: 'error' }) as const),
  ];
}

function faultOf({ kind, name, state, error, stalledBy }: Part): HealthProblem | undefined {
  if (state === 'error')
    return { kind, name, reason: 'error', ...(error instanceof RingsideError && { code: error.code }) };
  return stalledBy === undefined ? undefined : { kind, name, reason: 'stalled', stalledBy };
}

function delayOf({ kind, name, state, bootstrap }: Part): HealthProblem | undefined {
  if (state !== 'starting') return undefined;
  return { kind, name, reason: bootstrap?.phase === 'started' ? 'bootstrapping' : 'starting' };
}

function verdict(problems: HealthProblem[]): Health {
  return { status: problems.length > 0 ? 'down' : 'up', problems };
}

export function healthOf(status: RingsideStatus): Health {
  return verdict(partsOf(status).flatMap((part) => faultOf(part) ?? []));
}

export function readinessOf(status: RingsideStatus): Health {
  const problems = partsOf(status).flatMap((part) => faultOf(part) ?? delayOf(part) ?? []);
  if (status.state === 'running') return verdict(problems);
  const reason = status.state === 'starting' ? 'starting' : 'closing';
  return verdict([{ kind: 'app', name: 'ringside', reason }, ...problems]);
}
