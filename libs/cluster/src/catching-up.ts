// Waiting for this replica's own writes to come back to it.
import { performance } from 'node:perf_hooks';
import { RingsideError } from '../../data/src/index.js';
import type { Context } from './context.js';
import type { Ledger } from './ledger.js';
import type { Mirror } from './reading/mirror.js';
import { pause } from './waiting.js';

/** Resolves once the mirrors have this entry, unless a subscriber or Redis holds them up: the writer may be that subscriber. */
export async function whenApplied(
  ledger: Ledger,
  id: number,
  mirrors: readonly Mirror[],
  closed: AbortSignal,
): Promise<void> {
  const { generation } = ledger;
  const isOwed = (mirror: Mirror): boolean => !mirror.blockedBy && !mirror.hasHad(ledger, id);
  while (mirrors.some(isOwed) && !ledger.trouble && ledger.generation === generation && !closed.aborted)
    await ledger.pulse.next(closed);
}

/** Resolves once the mirrors have all that this replica has written to the stream, and what the views made of it. */
export async function whenComputed(
  ledger: Ledger,
  mirrors: readonly Mirror[],
  closed: AbortSignal,
): Promise<void> {
  const { written } = ledger;
  const hasHad = (mirror: Mirror): boolean => mirror.hasHad(ledger, Math.min(written, ledger.written), true);
  while (!mirrors.every(hasHad) && !closed.aborted) await ledger.pulse.next(closed);
}

/** Rejects if the work is held up for too long by what `obstacle` finds. */
export async function unlessStuck(
  work: Promise<void>,
  obstacle: () => Error | undefined,
  { closed }: Context,
): Promise<void> {
  const done = new AbortController();
  const watch = async (): Promise<void> => {
    while (!done.signal.aborted && !closed.aborted) {
      await pause(25, done.signal);
      const error = done.signal.aborted ? undefined : obstacle();
      if (error) throw error;
    }
  };
  await Promise.race([work, watch()]).finally(() => done.abort());
}

/** For `settled()`: the subscriber that has kept a mirror waiting for its `slowSubscriberTimeout` since then. */
export function slowSubscriberOf({ blockedBy: topic }: Mirror, since: number): RingsideError | undefined {
  const stall = topic?.feed.stall();
  if (!topic || !stall) return undefined;
  const timeout = topic.settings.slowSubscriberTimeout;
  if (performance.now() - Math.max(stall.since, since) < timeout) return undefined;
  const subscriber = stall.cursor.reader.name;
  const message = `settled(): subscriber "${subscriber}" of "${topic.name}" made no progress for ${timeout} ms.`;
  return new RingsideError('SLOW_SUBSCRIBER', message, { source: topic.name, subscriber });
}
