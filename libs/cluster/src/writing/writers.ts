import { toBytes, type Sequencer, type SourceEntry } from '../../../core/src/replicating.js';
import { RingsideError, toError, type Commit } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import type { Ledger } from '../ledger.js';
import { OutboxDestination } from './destination.js';
import { Outbox, type OutboxOwner } from './outbox.js';

const MAX_MESSAGE_BYTES = 2 ** 20;

/** The app's own writes. It has one outbox for each stream, so that they keep their order within it. */
export class Writers implements Sequencer<OutboxDestination> {
  /** Takes what is written before a source's stream is known. */
  readonly lobby: Outbox;
  private readonly byLedger = new Map<Ledger, Outbox>();
  private readonly destinations = new Map<SourceEntry, OutboxDestination>();

  constructor(
    private readonly owner: OutboxOwner,
    private readonly context: Context,
  ) {
    this.lobby = new Outbox(undefined, owner, context);
  }

  get outboxes(): Outbox[] {
    return [this.lobby, ...this.byLedger.values()];
  }

  add(source: SourceEntry): OutboxDestination {
    const destination = new OutboxDestination(source, this.lobby);
    this.destinations.set(source, destination);
    return destination;
  }

  commit(commit: Commit<OutboxDestination>): Promise<void> {
    return commit.parts[0].topic.outbox.commit(commit);
  }

  /** Opens the way for the sources that have a stream by now. */
  review(homeOf: (source: SourceEntry) => Ledger | undefined): void {
    let hasMoved = false;
    for (const [source, destination] of this.destinations) {
      if (source.dropped) this.destinations.delete(source);
      const ledger = homeOf(source);
      const { outbox: own } = destination;
      // After a merge it joins the others' outbox, once that cannot overtake what it has written.
      if (!ledger || (own !== this.lobby && (own === this.byLedger.get(ledger) || !own.isEmpty))) continue;
      destination.outbox = this.byLedger.get(ledger) ?? new Outbox(ledger, this.owner, this.context);
      this.byLedger.set(ledger, destination.outbox);
      destination.moved();
      hasMoved = true;
    }
    if (hasMoved) this.lobby.handOver();
  }

  forward(source: SourceEntry, message: unknown): void {
    const destination = this.destinations.get(source) as OutboxDestination;
    const refuse = (code: 'INVALID_OPTION' | 'LIMIT_EXCEEDED', reason: string): never => {
      throw new RingsideError(
        code,
        `send(): the connector of "${source.name}" runs on another replica, and ${reason}`,
      );
    };
    let body: Uint8Array;
    try {
      body = toBytes(message);
    } catch (thrown) {
      return refuse('INVALID_OPTION', `the message cannot be sent there. ${toError(thrown).message}`);
    }
    if (body.length > MAX_MESSAGE_BYTES) refuse('LIMIT_EXCEEDED', 'a message may be 1 MiB at most.');
    if (!destination.hasReserve()) refuse('LIMIT_EXCEEDED', 'too much is waiting for Redis.');
    destination.outbox.post(destination, {
      source: source.name,
      from: this.context.replica,
      body: Buffer.from(body).toString('base64'),
    });
  }
}
