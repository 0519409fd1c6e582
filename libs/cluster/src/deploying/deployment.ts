import { performance } from 'node:perf_hooks';
import type { Entry, ViewEntry } from '../../../core/src/replicating.js';
import type { Context } from '../context.js';
import type { Ledger } from '../ledger.js';
import { baseOf } from '../reading/face.js';
import { persist } from '../waiting.js';
import { fits } from './columns.js';
import { define, mark } from './define.js';
import { familiesOf } from './families.js';
import { Homes } from './homes.js';
import { definitionOf, listingOf, reconcile, type Wishes } from './reconcile.js';

/** What a deploy asks for one family. */
interface Change {
  readonly located: ReadonlyMap<Entry, Ledger>;
  readonly wished: Partial<Wishes>;
}

/** Tells the cluster this replica's definitions, and knows the stream of each. */
export class Deployment {
  /** Those that the cluster has been told of. Sinks are not stored, and have their input's. */
  private readonly homes = new Homes();
  /** Those whose definitions the cluster has taken or refused. */
  private readonly settled = new WeakSet<Entry>();
  /** Those that came with a deploy that was refused. They follow what is stored if they fit it, and never change it. */
  private readonly refused = new WeakSet<Entry>();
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
    return this.homes.entries.some(({ dropped }) => dropped);
  }

  get hasOrphans(): boolean {
    return this.orphans().size > 0;
  }

  homeOf(entry: Entry): Ledger | undefined {
    return this.settled.has(entry) ? this.homes.of(entry) : undefined;
  }

  /** Whether the stored topic is one that this replica can follow. */
  fits(entry: Entry): boolean {
    const { name, topic } = baseOf(entry);
    const stored = this.homeOf(entry)?.manifest.topics.get(name);
    return stored !== undefined && fits(topic.schema.spec, stored.spec);
  }

  wasRefused(entry: Entry): boolean {
    return this.refused.has(entry);
  }

  listingsIn(ledger: Ledger): string[] {
    return this.storedIn(ledger).map((entry) => listingOf(entry.name, this.digestOf(entry)));
  }

  /** Stores what is new in the catalog, and removes what has been dropped. It throws if the cluster refuses any. */
  async assertNew(): Promise<void> {
    await this.removeDropped();
    const isNew = (entry: Entry): boolean =>
      !this.settled.has(entry) || (entry.kind === 'view' && (entry as ViewEntry).stale);
    const families = this.families().filter((family) => family.some(isNew) || this.isSplit(family));
    const changes = await Promise.all(
      families.map(async (family) => {
        const entries = family.filter((entry) => isNew(entry) && entry.kind !== 'sink');
        const restarted = new Set(entries.filter((entry) => this.settled.has(entry)));
        for (const entry of entries) if (entry.kind === 'view') (entry as ViewEntry).stale = false;
        return { located: await this.locate(family), wished: { entries, restarted, insists: true } };
      }),
    );
    await this.rehearse(changes);
    const results = await Promise.allSettled(changes.map((change) => this.carryOut(change)));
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
    if (orphans.length === 0) return [];
    // The catalog has each after those that it reads.
    const chosen = new Set(orphans);
    const entries = this.context.catalog.all.filter((entry) => chosen.has(entry));
    return reconcile(manifest, this.wishes([ledger], { entries })).manifest === manifest ? [] : entries;
  }

  /** Stores the definitions that no other replica stands behind, as after a rollback or a loss of Redis's data. */
  async assertOrphans(): Promise<void> {
    const orphans = this.orphans();
    for (const family of this.families()) {
      const known = family.filter((entry) => this.settled.has(entry));
      if (!known.some((entry) => orphans.has(entry))) continue;
      const home = await this.gather(await this.locate(known));
      await this.store(home, (ledger) => ({ entries: this.orphansIn(ledger) }));
    }
  }

  private orphans(): Set<Entry> {
    return new Set([...this.homes.ledgers].flatMap((ledger) => this.orphansIn(ledger)));
  }

  private async removeDropped(): Promise<void> {
    const names = new Map<Ledger, string[]>();
    for (const entry of this.homes.entries.filter(({ dropped }) => dropped)) {
      const home = this.homes.of(entry) as Ledger;
      this.homes.delete(entry);
      if (entry.kind !== 'sink' && !this.refused.has(entry))
        names.set(home, [...(names.get(home) ?? []), entry.name]);
    }
    for (const [home, dropped] of names) await this.store(home, () => ({ dropped }));
  }

  private families(): Entry[][] {
    return familiesOf(this.context.catalog.all.filter((entry) => !this.refused.has(entry)));
  }

  /** Throws if any would be refused, before a stream is merged or redefined under the replicas that are running. */
  private async rehearse(changes: readonly Change[]): Promise<void> {
    try {
      for (const { located, wished } of changes) {
        const ledgers = await this.streamsOf(located);
        const topics = new Map(ledgers.flatMap(({ manifest }) => [...manifest.topics]));
        reconcile({ topics, merged: [] }, this.wishes(ledgers, wished));
      }
    } catch (error) {
      for (const [entry, ledger] of changes.flatMap(({ located }) => [...located])) {
        if (this.settled.has(entry)) continue;
        this.homes.set(entry, ledger);
        this.settled.add(entry);
        this.refused.add(entry);
      }
      throw error;
    }
  }

  private async carryOut({ located, wished }: Change): Promise<void> {
    try {
      await this.store(await this.gather(located), () => wished);
      for (const entry of located.keys()) if (!this.settled.has(entry)) this.warnOfBackpressure(entry);
    } finally {
      for (const entry of located.keys()) this.settled.add(entry);
    }
  }

  /** A view that reads another has that one's value, so the first speaks for all. */
  private warnOfBackpressure(entry: Entry): void {
    if (entry.kind !== 'view' || entry.inputs.some(({ kind }) => kind === 'view')) return;
    const { backpressure } = (entry as ViewEntry).draft;
    if (backpressure === 'block') return;
    this.context.logger.warn(
      `View "${entry.name}" has backpressure '${backpressure}', which a cluster ignores: the view takes every change, ` +
        "and if it or a 'block' subscriber falls behind by the cluster's maxBytes, writers wait. " +
        "Remove the option, and give slow subscribers 'drop-oldest' or 'conflate'.",
    );
  }

  private isSplit(family: readonly Entry[]): boolean {
    return new Set(family.map((entry) => this.homeOf(entry))).size > 1;
  }

  private storedIn(ledger: Ledger): Entry[] {
    return this.homes
      .in(ledger)
      .filter((entry) => entry.kind !== 'sink' && !entry.dropped && !this.refused.has(entry));
  }

  private digestOf(entry: Entry): string {
    const digest = this.digests.get(entry) ?? definitionOf(entry);
    this.digests.set(entry, digest);
    return digest;
  }

  /** The stream that has each of these topics now, or would get it. */
  private async locate(family: readonly Entry[]): Promise<Map<Entry, Ledger>> {
    const { store, closed } = this.context;
    const names = family.map((entry) => baseOf(entry).name);
    const proposal =
      family.flatMap((entry) => this.homes.of(entry)?.name ?? []).at(0) ??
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
    const ledgers = await Promise.all(located.map((name) => this.follow(this.context.ledger(name))));
    return new Map(family.map((entry, n) => [entry, ledgers[n]]));
  }

  /** The streams that a family lies in. They may differ from the directory's if Redis has lost that. */
  private async streamsOf(located: ReadonlyMap<Entry, Ledger>): Promise<Ledger[]> {
    const found = new Set(located.values());
    const known = new Set([...located.keys()].flatMap((entry) => this.homes.of(entry) ?? []));
    for (const home of known) if (!found.has(home)) found.add(await this.follow(home));
    return [...found];
  }

  /** Gives the one stream that has these topics, after merging those that had some of them. */
  private async gather(located: ReadonlyMap<Entry, Ledger>): Promise<Ledger> {
    for (let ledgers = await this.streamsOf(located); ;) {
      // Always towards the first by name, so that two replicas cannot merge two streams into each other.
      const [first, ...others] = [...new Set(ledgers)].sort((a, b) => (a.name < b.name ? -1 : 1));
      if (others.length === 0) {
        for (const entry of located.keys()) this.homes.set(entry, first);
        return first;
      }
      for (const other of others)
        await mark(other, { kind: 'seal', header: first.name }, this.context.closed);
      ledgers = await Promise.all([first, ...others].map((ledger) => this.follow(ledger)));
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
      const { manifest, warnings } = reconcile(ledger.manifest, this.wishes([ledger], wished(ledger)));
      if (manifest === ledger.manifest) return;
      if (!('id' in (await define(ledger, manifest, closed)))) continue;
      for (const warning of warnings) logger.warn(warning);
      return void (await ledger.current(closed));
    }
  }

  private wishes(ledgers: readonly Ledger[], wished: Partial<Wishes>): Wishes {
    const isListedElsewhere = (name: string): boolean =>
      ledgers.some(({ state }) => state.listings.some((listing) => listing.startsWith(listingOf(name, ''))));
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
