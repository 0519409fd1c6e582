import type { Context } from '../context.js';
import { define } from '../deploying/define.js';
import { listingOf } from '../deploying/reconcile.js';
import type { Capture } from '../format/checkpoint.js';
import { hasViews, viewsOf } from '../format/manifest.js';
import type { Ledger } from '../ledger.js';
import type { Job, Tenure } from '../presence.js';
import { Fold } from '../reading/fold.js';
import { controllerUnder, pause } from '../waiting.js';
import { Archive } from './archive.js';
import { Computation } from './computation.js';
import { Deaths } from './deaths.js';
import { clearIfLeft, handOn } from './merging.js';
import type { ViewThreads } from './view-threads.js';

export interface KeeperOwner {
  /** The replica's own readers of the stream. */
  foldsOf(ledger: Ledger): readonly Fold[];
  listingsIn(ledger: Ledger): readonly string[];
}

/** The one replica that runs a stream's views, makes its checkpoints and trims it. Any replica can, from the manifest. */
export class Keeper implements Job {
  readonly name: string;
  private readonly deaths = new Deaths();

  constructor(
    private readonly ledger: Ledger,
    private readonly owner: KeeperOwner,
    private readonly threads: ViewThreads,
    private readonly context: Context,
  ) {
    this.name = `stream ${ledger.name}`;
  }

  get isHeavy(): boolean {
    return hasViews(this.ledger.manifest);
  }

  async run(given: Tenure): Promise<void> {
    const { ledger } = this;
    const controller = controllerUnder(given.ending);
    const tenure = { ...given, ending: controller.signal };
    await ledger.current(tenure.ending);
    const archive = await Archive.open(ledger, tenure, this.context);
    const tasks = [this.keep(archive, tenure), this.trim(archive, tenure), this.tidy(tenure)];
    try {
      await Promise.race(tasks);
    } finally {
      controller.abort();
      await Promise.allSettled(tasks);
    }
  }

  private async keep(archive: Archive, tenure: Tenure): Promise<void> {
    const { ledger, threads, context } = this;
    const { ending } = tenure;
    while (!ledger.movedTo && !ending.aborted) {
      const isSealed = ledger.state.sealedTo !== undefined;
      let last: Capture | undefined;
      if (this.isHeavy)
        last = await new Computation(ledger, tenure, archive, threads, this.deaths, context).run();
      else if (!isSealed && !archive.isDue({ id: ledger.head, total: ledger.total }))
        await ledger.pulse.next(ending);
      else {
        const capture = await this.capture(ledger.head, ending);
        // Views that were defined meanwhile must have their state in it.
        if (hasViews(capture.manifest)) await ledger.current(ending);
        else if (isSealed) last = capture;
        else await archive.save(capture);
      }
      if (last) await handOn(ledger, last, tenure, context);
    }
    if (ledger.movedTo) void ledger.presence.drop(this);
  }

  /** Of a stream without views, as of this entry or later. The app's own tables serve, if it has them all and keeps up. */
  private async capture(id: number, signal: AbortSignal): Promise<Capture> {
    const { ledger, context } = this;
    const isWhole = ({ ledger: own, topics, manifest }: Fold): boolean =>
      own === ledger && topics.size === manifest.topics.size;
    for (
      const deadline = performance.now() + context.settings.leaseTimeout / 10;
      performance.now() < deadline;
    ) {
      const own = this.owner.foldsOf(ledger).find(isWhole);
      if (!own || signal.aborted) break;
      if (own.applied >= id) return own.capture();
      await ledger.pulse.next(signal, deadline - performance.now());
    }
    const fold = new Fold(ledger, { wants: () => true }, context, signal);
    await fold.restore((all) => all.at(-1));
    while (fold.applied < id) await fold.step();
    return fold.capture();
  }

  private async trim(archive: Archive, { ending }: Tenure): Promise<void> {
    const { ledger } = this;
    for (let state; !ending.aborted; await ledger.pulse.next(ending)) {
      if (state !== ledger.state) await archive.trim();
      state = ledger.state;
    }
  }

  private async tidy(tenure: Tenure): Promise<void> {
    const { ledger, context } = this;
    const { ending } = tenure;
    const cleared = new Set<string>();
    for (;;) {
      // By then every replica that lives has reported.
      await pause(context.settings.leaseTimeout, ending);
      if (ending.aborted) return;
      for (const name of ledger.manifest.merged)
        if (!cleared.has(name) && (await clearIfLeft(context.ledger(name), context, ending)))
          cleared.add(name);
      await this.retireViews(tenure);
    }
  }

  /** A view that a deploy has taken out runs on for a while, so that a rollback finds its state. */
  private async retireViews({ lease, ending }: Tenure): Promise<void> {
    const { ledger, context } = this;
    const { maxAge, groupExpiry } = context.settings;
    const { manifest, state } = ledger;
    const listings = [...state.listings, ...this.owner.listingsIn(ledger)];
    const topics = new Map(manifest.topics);
    let hasChanged = false;
    for (const view of viewsOf(manifest).reverse()) {
      const { name } = view.spec;
      const isListed = listings.some((listing) => listing.startsWith(listingOf(name, '')));
      const unlistedSince = isListed ? undefined : (view.unlistedSince ?? state.time);
      const isRead = [...topics.values()].some(
        (other) => other.kind === 'view' && other.plan.inputs.includes(name),
      );
      if (state.time - (unlistedSince ?? Infinity) > Math.max(maxAge, groupExpiry) && !isRead)
        topics.delete(name);
      else if (unlistedSince !== view.unlistedSince) topics.set(name, { ...view, unlistedSince });
      else continue;
      hasChanged = true;
    }
    if (hasChanged) await define(ledger, { ...manifest, topics }, ending, { lease });
  }
}
