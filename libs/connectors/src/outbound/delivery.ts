import { setTimeout as sleep } from 'node:timers/promises';
import type { ChangeEvent, Reaction, ReactionContext, Topics } from '../../../core/src/public.js';
import { RingsideError, type EventType, type Parsed } from '../../../data/src/index.js';
import type { DELIVERY_RULES } from './options.js';
import { parcelsOf, type Parcel } from './parcels.js';

/** What our factories give. */
export type BatchReaction = Reaction<Topics, EventType, { readonly maxSize: number }>;

/** Why an attempt failed. */
export interface Failure {
  /** It holds no secret. */
  readonly reason: string;
  readonly status?: number | string;
  /** The same request would fail again. */
  readonly isFinal?: boolean;
  /** The milliseconds that the server asks us to wait. */
  readonly retryAfter?: number;
}

/** A way to one server, from a reaction's start to its stop. */
export interface Transport {
  /** One attempt, which ends by `timeout`, or as soon as `signal` is aborted. */
  send(parcel: Parcel, timeout: number, signal: AbortSignal): Promise<Failure | undefined>;
  close(): void;
}

export interface Recipient {
  /** For messages. It holds no secret. */
  readonly label: string;
  open(): Transport;
}

/** A reaction that sends its changes to a server: in order, in parcels, and again after a failure that may pass. */
export function deliveringReaction(
  name: string,
  topics: Topics,
  recipient: Recipient,
  options: Omit<Parsed<typeof DELIVERY_RULES>, 'name'>,
): BatchReaction {
  const { restart, batch = {}, retry = {}, timeout = 10_000, onFailure = 'stop', ...subscription } = options;
  const { maxSize = 100, maxBytes = 2 ** 20, maxDelay } = batch;
  const { attempts = 5, backoff = 500, maxBackoff = 30_000, maxRetryAfter = 60_000 } = retry;
  /** The lengths of the batch that failed. It comes again with more behind it, and must keep its keys. */
  const cuts = new Set<number>();
  let transport: Transport | undefined;

  function waitAfter(attempt: number, { retryAfter = 0 }: Failure): number {
    const doubled = Math.min(backoff * 2 ** Math.min(attempt - 1, 40), Math.max(backoff, maxBackoff));
    return Math.max(doubled * (1 - Math.random() / 5), Math.min(retryAfter, maxRetryAfter));
  }

  function failed(
    { id, events }: Parcel,
    tries: number,
    { reason, status, isFinal }: Failure,
  ): RingsideError {
    return new RingsideError(
      'DELIVERY_FAILED',
      `${events.length} changes were not delivered to ${recipient.label}, in ${tries} attempt${tries === 1 ? '' : 's'}: ${reason}.`,
      {
        reaction: name,
        id,
        undelivered: events.length,
        attempts: tries,
        status,
        restart: isFinal ? 'no' : undefined,
      },
    );
  }

  async function deliver(
    parcel: Parcel,
    { signal, stopping }: ReactionContext,
  ): Promise<RingsideError | undefined> {
    for (let attempt = 1; ; attempt++) {
      if (!transport || signal.aborted) return failed(parcel, attempt - 1, { reason: 'it was stopped' });
      const failure = await transport.send(parcel, timeout, signal);
      if (!failure) return undefined;
      if (failure.isFinal || attempt === attempts) return failed(parcel, attempt, failure);
      await sleep(waitAfter(attempt, failure), undefined, { signal: stopping }).catch(() => undefined);
      if (stopping.aborted)
        return failed(parcel, attempt, { ...failure, reason: `${failure.reason}, and then it was stopped` });
    }
  }

  async function handle(batch: Iterable<ChangeEvent>, context: ReactionContext): Promise<void> {
    const events = [...batch];
    const errors: RingsideError[] = [];
    for (const parcel of parcelsOf(name, events, maxBytes, cuts)) {
      const error = await deliver(parcel, context);
      if (!error) continue;
      if (onFailure === 'stop') {
        cuts.add(events.length);
        throw error;
      }
      errors.push(error);
    }
    cuts.clear();
    if (errors.length === 0) return;
    const [{ message, details }, ...others] = errors;
    const more = others.reduce((sum, other) => sum + Number(other.details.undelivered), 0);
    throw new RingsideError('DELIVERY_FAILED', more > 0 ? `${message} Nor were ${more} more.` : message, {
      ...details,
      undelivered: Number(details.undelivered) + more,
    });
  }

  return {
    name,
    topics,
    restart,
    options: { ...subscription, batch: { maxSize, maxDelay }, onFailure } as BatchReaction['options'],
    start: () => void (transport = recipient.open()),
    handle,
    stop() {
      transport?.close();
      transport = undefined;
    },
  };
}
