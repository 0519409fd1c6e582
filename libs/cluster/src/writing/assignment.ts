import { performance } from 'node:perf_hooks';
import {
  Gate,
  type ComponentState,
  type Feeder,
  type FeederPermit,
  type Route,
} from '../../../core/src/replicating.js';
import type { Commit } from '../../../data/src/index.js';
import type { Context } from '../context.js';
import { decodeOffset, encodeOffset } from '../format/offset-record.js';
import type { Ledger } from '../ledger.js';
import type { Tenure } from '../presence.js';
import { OutboxDestination } from './destination.js';
import { Outbox, type OutboxOwner } from './outbox.js';

/** A connector or a bootstrap provider, as the cluster sees it. */
export class Assignment implements FeederPermit {
  route: Route | undefined = undefined;
  lost: AbortSignal | undefined = undefined;
  isWanted = false;
  /** What its offset is stored under, and its lease is called. It is set once the cluster has its sources. */
  name = '';
  onWish: () => void = () => undefined;
  private wantedAt = 0;
  /** It has run to its end, on whichever replica, since this one asked to run it. */
  private hasReturned = false;
  private markReturn: ((hasReturned: boolean) => void) | undefined = undefined;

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

  /** Whether another replica could go on from here, and neither repeat nor miss anything. */
  get isResumable(): boolean {
    const {
      role,
      supervisor: { current },
    } = this.feeder;
    const isUnderWay = role === 'connector' && current?.lifecycle.state === 'running';
    return isUnderWay && current.inputs.length === 0 && this.route?.offset !== undefined;
  }

  want(wanted: boolean): void {
    if (wanted === this.isWanted) return;
    this.wantedAt = performance.now();
    this.isWanted = wanted;
    this.onWish();
  }

  note(hasReturned: boolean): void {
    if (this.feeder.role === 'connector') this.markReturn?.(hasReturned);
    else if (hasReturned && this.standbyState === 'stopped') this.want(false);
  }

  /** Gives it its way to the stream. `values` are those that the stream has. */
  open(ledger: Ledger, tenure?: Tenure, values: Readonly<Record<string, string>> = {}): Outbox[] {
    const { feeder, context, name } = this;
    const sources = new Map(
      feeder.sources.map((source) => [source.name, ledger.manifest.topics.get(source.name)?.life ?? '']),
    );
    const outboxFor = (key: string): Outbox => {
      const valuesOf = (offset: string): Record<string, string> => ({
        [key]: encodeOffset(offset, sources),
      });
      const made = new Outbox(ledger, this.owner, context, { sources, tenure, valuesOf: tenure && valuesOf });
      const last = decodeOffset(values[key]);
      if (last?.sources.every(([source, life]) => (sources.get(source) ?? life) === life))
        made.offset = last.offset;
      return made;
    };
    // The second's offset is the time on Redis's clock at which the connector returned, or empty once it runs again.
    const [outbox, returns] = [outboxFor(name), outboxFor(`returned ${name}`)];
    this.hasReturned = Number(returns.offset) >= ledger.now() - (performance.now() - this.wantedAt);
    this.markReturn = (hasReturned) => {
      if (!tenure || !(hasReturned || returns.offset)) return;
      const offset = hasReturned ? String(Math.ceil(ledger.now())) : '';
      returns.commit({ parts: [], note: { offset } }).catch(() => undefined);
    };
    // A stored offset stands for an anchor, except of a source that the connector has gained since.
    const known = new Map(decodeOffset(values[name])?.sources);
    if (outbox.offset !== undefined && [...sources.keys()].every((source) => known.has(source)))
      feeder.anchor?.drop();
    else feeder.anchor?.lift();
    this.lost = tenure?.lost;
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
    return [outbox, returns];
  }

  begin(): void {
    this.feeder.supervisor[this.hasReturned ? 'excuse' : 'granted']();
  }

  close(): void {
    this.route = this.markReturn = undefined;
  }
}
