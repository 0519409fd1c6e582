import { performance } from 'node:perf_hooks';
import type { ClusterStatus } from '../../core/src/replicating.js';
import type { Context } from './context.js';
import { Keeper, type KeeperOwner } from './keeping/keeper.js';
import type { ViewThreads } from './keeping/view-threads.js';
import { Ledger } from './ledger.js';

interface StreamsOwner extends KeeperOwner {
  onReport(): void;
}

/** The streams that a replica knows of, and those that it offers to keep. */
export class Streams {
  private readonly ledgers = new Map<string, Ledger>();
  private readonly keepers = new Map<Ledger, Keeper>();
  private isClosing = false;

  constructor(
    private readonly owner: StreamsOwner,
    private readonly viewThreads: ViewThreads,
    private readonly context: Context,
  ) {}

  get size(): number {
    return this.ledgers.size;
  }

  /** It includes those that come while it is walked. */
  get all(): Iterable<Ledger> {
    return this.ledgers.values();
  }

  ledger(name: string): Ledger {
    const known = this.ledgers.get(name);
    if (known) return known;
    const ledger = new Ledger(name, this.context);
    ledger.presence.listings = () => this.owner.listingsIn(ledger);
    ledger.onReport = () => this.owner.onReport();
    this.ledgers.set(name, ledger);
    return ledger;
  }

  keep(ledger: Ledger): void {
    if (this.isClosing) return;
    const keeper = this.keepers.get(ledger) ?? new Keeper(ledger, this.owner, this.viewThreads, this.context);
    this.keepers.set(ledger, keeper);
    ledger.presence.want(keeper);
  }

  /** Offers to keep the streams that its own have been merged into. */
  review(): void {
    for (const { latest } of [...this.keepers.keys()]) this.keep(latest);
  }

  stopOffering(): void {
    this.isClosing = true;
  }

  status(): ClusterStatus['streams'] {
    return [...this.keepers.keys()]
      .filter(({ movedTo }) => !movedTo)
      .map((ledger) => {
        const { name, held, head, obstacle, trouble } = ledger;
        const applied = this.owner
          .foldsOf(ledger)
          .flatMap((fold) => (fold.ledger === ledger ? fold.applied : []));
        const isStalled = obstacle && !trouble && performance.now() - obstacle.since >= this.context.patience;
        return {
          name,
          bytes: held,
          lag: head - Math.min(head, ...applied),
          stalledBy: isStalled ? ledger.heldBy : undefined,
        };
      });
  }
}
