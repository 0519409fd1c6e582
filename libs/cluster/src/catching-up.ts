// Waiting for this replica's own writes to come back to it.
import { performance } from 'node:perf_hooks';
import type { Entry } from '../../core/src/replicating.js';
import { RingsideError } from '../../data/src/index.js';
import type { Context } from './context.js';
import type { Ledger } from './ledger.js';
import type { Mirror } from './reading/mirror.js';
import type { Mirrors } from './reading/mirrors.js';
import { pause } from './waiting.js';

/** A mirror that is being opened fires no pulse. */
const LOOK = 20;

/** Knows which of the app's topics each stream has, and waits for them. */
export class Arrivals {
  private residents = new Map<Ledger, Entry[]>();

  constructor(
    private readonly mirrors: Mirrors,
    /** Whether a topic that has lost its mirror can expect another. */
    private readonly canMend: () => boolean,
    private readonly context: Context,
  ) {}

  review(homeOf: (entry: Entry) => Ledger | undefined): void {
    this.residents = new Map();
    for (const entry of this.context.catalog.all) {
      const home = homeOf(entry);
      if (home && !this.residents.get(home)?.push(entry)) this.residents.set(home, [entry]);
    }
  }

  mirrorsIn(ledger: Ledger): Mirror[] {
    const mirrors = new Set(this.entriesIn(ledger).map(this.mirrors.of));
    return [...mirrors].filter((mirror) => mirror !== undefined).filter(({ isOpen }) => isOpen);
  }

  /** Resolves once the topics have this entry, unless a subscriber or Redis holds them up: the writer may be that subscriber. */
  applied(ledger: Ledger, id: number): Promise<void> {
    const { generation } = ledger;
    return this.whileOwed(
      ledger,
      (mirror) => !mirror.blockedBy && !mirror.hasHad(ledger, id),
      () => !ledger.trouble && ledger.generation === generation,
    );
  }

  /** Resolves once the topics have all that this replica has written to the stream, and what the views made of it. */
  computed(ledger: Ledger): Promise<void> {
    const { written } = ledger;
    return this.whileOwed(
      ledger,
      (mirror) => !mirror.hasHad(ledger, Math.min(written, ledger.written), true),
      () => true,
    );
  }

  private async whileOwed(
    ledger: Ledger,
    isOwed: (mirror: Mirror) => boolean,
    isWorthIt: () => boolean,
  ): Promise<void> {
    const { closed } = this.context;
    while (isWorthIt() && !closed.aborted) {
      if (this.mirrorsIn(ledger).some(isOwed)) await ledger.pulse.next(closed);
      else if (this.isBeingReread(ledger)) await pause(LOOK, closed);
      else return;
    }
  }

  /** After Redis has lost or trimmed their place. Until then they show what they had. */
  private isBeingReread(ledger: Ledger): boolean {
    const bare = this.entriesIn(ledger).filter((entry) => !this.mirrors.of(entry));
    return bare.length > 0 && this.canMend() && this.mirrors.missing.some((entry) => bare.includes(entry));
  }

  /** A stream may have moved since the last review. */
  private entriesIn(ledger: Ledger): Entry[] {
    const { latest } = ledger;
    const own = this.residents.get(ledger) ?? [];
    return latest === ledger ? own : [...own, ...(this.residents.get(latest) ?? [])];
  }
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
  return unsettledBy(stall.cursor.reader.name, topic.name, timeout);
}

export function unsettledBy(subscriber: string, source: string, timeout: number): RingsideError {
  const message = `settled(): subscriber "${subscriber}" of "${source}" made no progress for ${timeout} ms.`;
  return new RingsideError('SLOW_SUBSCRIBER', message, { source, subscriber });
}
