import {
  Gate,
  type ComponentState,
  type Feeder,
  type FeederPermit,
  type Route,
} from '../../../core/src/replicating.js';
import type { Commit } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { checkVersion, VERSION } from '../format/version.js';
import type { Ledger } from '../ledger.js';
import type { Tenure } from '../presence.js';
import { OutboxDestination } from './destination.js';
import { Outbox, type OutboxOwner } from './outbox.js';

/** What is stored for a connector, as JSON. The offset holds only for these lives of its sources. */
interface StoredOffset {
  readonly offset: string;
  readonly sources: readonly (readonly [name: string, life: string])[];
}

/** A connector or a bootstrap provider, as the cluster sees it. */
export class Assignment implements FeederPermit {
  route: Route | undefined = undefined;
  isWanted = false;
  /** What its offset is stored under, and its lease is called. It is set once the cluster has its sources. */
  name = '';
  onWish: () => void = () => undefined;

  constructor(
    private readonly find: () => Feeder,
    private readonly owner: OutboxOwner,
    private readonly context: Context,
  ) {}

  get feeder(): Feeder {
    return this.find();
  }

  get held(): boolean {
    return this.route !== undefined;
  }

  get standbyState(): ComponentState {
    const { bootstraps, sources, role } = this.feeder;
    const isLoading = bootstraps && !sources.every(({ isLoaded }) => isLoaded);
    return isLoading ? 'starting' : role === 'bootstrap' ? 'stopped' : 'running';
  }

  want(wanted: boolean): void {
    if (wanted === this.isWanted) return;
    this.isWanted = wanted;
    this.onWish();
  }

  /** Gives it its way to the stream. `stored` is what the stream has under its name. */
  open(ledger: Ledger, tenure?: Tenure, stored?: string): Outbox {
    const { feeder, context, name } = this;
    const sources = new Map(
      feeder.sources.map((source) => [source.name, ledger.manifest.topics.get(source.name)?.life ?? '']),
    );
    const valuesOf = (offset: string): Record<string, string> => ({
      [name]: JSON.stringify({ v: VERSION, offset, sources: [...sources] }),
    });
    const outbox = new Outbox(ledger, this.owner, context, { sources, tenure, valuesOf: tenure && valuesOf });
    const last =
      stored === undefined
        ? undefined
        : checkVersion<StoredOffset>("a connector's offset", JSON.parse(stored));
    if (last?.sources.every(([source, life]) => (sources.get(source) ?? life) === life))
      outbox.offset = last.offset;
    const gates = feeder.sources.map(
      (source) => new Gate(new OutboxDestination(source, outbox, feeder.role === 'bootstrap'), outbox),
    );
    tenure?.lost.addEventListener('abort', () => {
      const reason = tenure.lost.reason as Error;
      for (const gate of gates) {
        gate.destination.refusal = () => reason;
        gate.refuse(reason, true);
      }
    });
    this.route = {
      cluster: { name: context.settings.prefix },
      gates,
      get offset() {
        return outbox.offset;
      },
      commit: (commit) => outbox.commit(commit as Commit<OutboxDestination>),
      flushed: () => outbox.flushed(),
    };
    return outbox;
  }
}
