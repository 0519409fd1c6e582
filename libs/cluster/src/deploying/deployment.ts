import { performance } from 'node:perf_hooks';
import type { Entry, ViewEntry } from '../../../core/src/replicating.js';
import type { Context } from '../context.js';
import type { Ledger } from '../ledger.js';
import { persist } from '../waiting.js';
import { fits } from './columns.js';
import { define, mark } from './define.js';
import { familiesOf } from './families.js';
import { definitionOf, listingOf, reconcile, type Wishes } from './reconcile.js';

/** Tells the cluster this replica's definitions, and knows the stream of each. */
export class Deployment {
  /** Those that the cluster has been told of. Sinks are not stored, and have their input's. */
  private readonly homes = new Map<Entry, Ledger>();
  /** Those whose definitions the cluster has taken or refused. */
  private readonly settled = new WeakSet<Entry>();
  /** When it was first seen that no replica has the stored definition, where that differs from this one's. */
  private readonly orphanedAt = new WeakMap<Entry, number>();
  private readonly digests = new WeakMap<Entry, string>();

  constructor(
    private readonly context: Context,
    /** Hears of each stream that must have a keeper. */
    private readonly onStream: (ledger: Ledger) => void,
    private readonly onDirectoryError: (error: Error | undefined) => void,
  ) {}

  get hasDrops(): boolean {
    return [...this.homes.keys()].some(({ dropped }) => dropped);
  }

  get hasOrphans(): boolean {
    return this.orphans().size > 0;
  }

  homeOf(entry: Entry): Ledger | undefined {
    return this.settled.has(entry) ? this.homes.get(entry)?.latest : undefined;
  }

  /** Whether the stored topic is one that this replica can follow. */
  fits(entry: Entry): boolean {
    const { name, topic } = entry.kind === 'sink' ? entry.inputs[0] : entry;
    const stored = this.homeOf(entry)?.manifest.topics.get(name);
    return stored !== undefined && fits(topic.schema.spec, stored.spec);
  }

  listingsIn(ledger: Ledger): string[] {
    return this.storedIn(ledger).map((entry) => listingOf(entry.name, this.digestOf(entry)));
  }

  /** Stores what is new in the catalog, and removes what has been dropped. It throws if the cluster refuses any. */
  async assertNew(): Promise<void> {
    const dropped = [...this.homes].filter(([entry]) => entry.dropped);
    for (const [entry] of dropped) this.homes.delete(entry);
    for (const ledger of new Set(dropped.map(([, home]) => home.latest))) {
      const names = dropped
        .filter(([{ kind }, home]) => home.latest === ledger && kind !== 'sink')
        .map(([{ name }]) => name);
      await this.store(ledger, () => ({ dropped: names }));
    }
    const isNew = (entry: Entry): boolean =>
      !this.settled.has(entry) || (entry.kind === 'view' && (entry as ViewEntry).stale);
    const families = familiesOf(this.context.catalog.all).filter(
      (family) => family.some(isNew) || this.isSplit(family),
    );
    const results = await Promise.allSettled(
      families.map((family) => this.assertFamily(family, family.filter(isNew))),
    );
    for (const result of results) if (result.status === 'rejected') throw result.reason;
  }

  /** Those that the stream lacks, or has from a replica that is gone. */
  orphansIn(ledger: Ledger): Entry[] {
    const { manifest, state } = ledger;
    const now = performance.now();
    if (!ledger.presence.state || state.sealedTo !== undefined) return [];
    const orphans = this.storedIn(ledger).filter((entry) => {
      const stored = manifest.topics.get(entry.name);
      if (!stored || !this.settled.has(entry)) return this.settled.has(entry);
      const isOurs = stored.digest === this.digestOf(entry) && this.fits(entry);
      if (isOurs || state.listings.includes(listingOf(entry.name, stored.digest))) {
        this.orphanedAt.delete(entry);
        return false;
      }
      // After an outage, the replica that has it may not have reported yet.
      if (!this.orphanedAt.has(entry)) this.orphanedAt.set(entry, now);
      return now - (this.orphanedAt.get(entry) as number) > this.context.settings.leaseTimeout;
    });
    const changes =
      orphans.length > 0 &&
      reconcile(manifest, this.wishes(ledger, { entries: orphans })).manifest !== manifest;
    return changes ? orphans : [];
  }

  /** Stores the definitions that no other replica stands behind, as after a rollback or a loss of Redis's data. */
  async assertOrphans(): Promise<void> {
    const orphans = this.orphans();
    for (const family of familiesOf(this.context.catalog.all)) {
      const known = family.filter((entry) => this.settled.has(entry));
      if (!known.some((entry) => orphans.has(entry))) continue;
      await this.store(await this.gather(known), (ledger) => ({ entries: this.orphansIn(ledger) }));
    }
  }

  private orphans(): Set<Entry> {
    const ledgers = new Set(Array.from(this.homes.values(), ({ latest }) => latest));
    return new Set([...ledgers].flatMap((ledger) => this.orphansIn(ledger)));
  }

  private async assertFamily(family: readonly Entry[], news: readonly Entry[]): Promise<void> {
    const entries = news.filter(({ kind }) => kind !== 'sink');
    const restarted = new Set(entries.filter((entry) => this.settled.has(entry)));
    for (const entry of entries) if (entry.kind === 'view') (entry as ViewEntry).stale = false;
    try {
      await this.store(await this.gather(family), () => ({ entries, restarted, insists: true }));
    } finally {
      for (const entry of family) this.settled.add(entry);
    }
  }

  private isSplit(family: readonly Entry[]): boolean {
    return new Set(family.map((entry) => this.homeOf(entry))).size > 1;
  }

  private storedIn(ledger: Ledger): Entry[] {
    const entries: Entry[] = [];
    for (const [entry, home] of this.homes)
      if (
        (home === ledger || home.movedTo) &&
        home.latest === ledger &&
        entry.kind !== 'sink' &&
        !entry.dropped
      )
        entries.push(entry);
    return entries;
  }

  private digestOf(entry: Entry): string {
    const digest = this.digests.get(entry) ?? definitionOf(entry);
    this.digests.set(entry, digest);
    return digest;
  }

  /** Gives the one stream that has these topics, after merging those that had some of them. */
  private async gather(family: readonly Entry[]): Promise<Ledger> {
    const { store, closed } = this.context;
    const names = family.filter(({ kind }) => kind !== 'sink').map(({ name }) => name);
    const known = family.flatMap((entry) => this.homes.get(entry)?.name ?? []);
    const proposal =
      known.at(0) ??
      family
        .filter(({ kind }) => kind === 'source')
        .map(({ name }) => name)
        .sort()
        .at(0) ??
      names[0];
    const located = await persist(
      () => store.directory.locate(names, proposal),
      closed,
      this.onDirectoryError,
    );
    this.onDirectoryError(undefined);
    for (let streams = [...located, ...known]; ;) {
      const ledgers = await Promise.all(
        [...new Set(streams)].map((name) => this.follow(this.context.ledger(name))),
      );
      // Always towards the first by name, so that two replicas cannot merge two streams into each other.
      const [first, ...others] = [...new Set(ledgers)].sort((a, b) => (a.name < b.name ? -1 : 1));
      if (others.length === 0) {
        for (const entry of family) this.homes.set(entry, first);
        return first;
      }
      for (const other of others) await mark(other, { kind: 'seal', header: first.name }, closed);
      streams = ledgers.map(({ name }) => name);
    }
  }

  /** The stream that now has this one's topics. It waits for a merge that is under way, and helps with it. */
  private async follow(ledger: Ledger): Promise<Ledger> {
    const { closed } = this.context;
    const { sealedTo } = await ledger.current(closed);
    if (!ledger.movedTo) this.onStream(ledger);
    if (sealedTo === undefined) return ledger;
    await ledger.pulse.until(
      () => ledger.movedTo !== undefined || ledger.state.sealedTo === undefined,
      closed,
    );
    return this.follow(ledger.latest);
  }

  private async store(home: Ledger, wished: (ledger: Ledger) => Partial<Wishes>): Promise<void> {
    const { closed, logger } = this.context;
    for (let ledger = await this.follow(home); ; ledger = await this.follow(ledger)) {
      const { manifest, warnings } = reconcile(ledger.manifest, this.wishes(ledger, wished(ledger)));
      if (manifest === ledger.manifest) return;
      if (!('id' in (await define(ledger, manifest, closed)))) continue;
      for (const warning of warnings) logger.warn(warning);
      return void (await ledger.current(closed));
    }
  }

  private wishes({ state }: Ledger, wished: Partial<Wishes>): Wishes {
    const isListedElsewhere = (name: string): boolean =>
      state.listings.some((listing) => listing.startsWith(listingOf(name, '')));
    const { replace } = this.context.settings;
    return {
      entries: [],
      restarted: new Set(),
      dropped: [],
      insists: false,
      replace,
      isListedElsewhere,
      ...wished,
    };
  }
}
