// What a replica's definitions make of a stream's manifest. The replica that starts last has its way.
import { isDeepStrictEqual } from 'node:util';
import {
  fromBytes,
  holdsRows,
  timeSourcesOf,
  toBytes,
  type Entry,
  type ViewEntry,
} from '../../../core/src/replicating.js';
import { RingsideError } from '../../../data/src/index.js';
import { newToken } from '../context.js';
import {
  digestOf,
  viewsOf,
  type Manifest,
  type StoredSource,
  type StoredTopic,
  type StoredView,
} from '../format/manifest.js';
import { conflictOf, fits, isSameShape, loosenedBy, widen } from './columns.js';

export interface Wishes {
  /** The sources and views to assert, each after those that it reads. */
  readonly entries: readonly Entry[];
  /** Views to build again even if nothing has changed. */
  readonly restarted: ReadonlySet<Entry>;
  /** Topics to remove, unless a replica has them or something built on them. */
  readonly dropped: readonly string[];
  readonly replace: readonly string[];
  /** Whether a replica other than this one lists a topic of this name. */
  readonly isListedElsewhere: (name: string) => boolean;
  /** Whether a definition that cannot be stored is an error, rather than left out. */
  readonly insists: boolean;
}

export interface Outcome {
  /** The one that was given, if nothing is to change. */
  readonly manifest: Manifest;
  readonly warnings: readonly string[];
}

/** Equal for two replicas that would store the same. A source's columns add up, so they do not count. */
export function definitionOf(entry: Entry): string {
  if (entry.kind !== 'view') return digestOf(entry.topic.schema.spec.watermark ?? null);
  const { sql, retention, bootstrap } = (entry as ViewEntry).draft;
  return digestOf(
    sql,
    retention ?? null,
    bootstrap,
    entry.topic.schema.signature,
    entry.settings.maxStateBytes,
  );
}

export function listingOf(name: string, digest: string): string {
  return `${name} ${digest}`;
}

const newLife = (): { life: string; secret: string } => ({
  life: newToken(),
  secret: newToken() + newToken(),
});

/** Both take the same way, so that neither's realm or prototypes count. */
const isSameData = (a: unknown, b: unknown): boolean =>
  isDeepStrictEqual(fromBytes(toBytes(a)), fromBytes(toBytes(b)));

/** What a plan assumes about event time. */
const timingOf = ({ inputs, plan }: StoredView): string =>
  JSON.stringify([inputs.map(({ spec }) => spec.watermark?.column), timeSourcesOf(plan)]);

class Revision {
  readonly topics: Map<string, StoredTopic>;
  readonly warnings: string[] = [];
  /** Views that had stopped, and had stopped those that read them. */
  private readonly restarted = new Set<string>();

  constructor(
    private readonly before: Manifest,
    private readonly wishes: Wishes,
  ) {
    this.topics = new Map(before.topics);
  }

  drop(name: string): void {
    const family = new Set([name]);
    for (const { plan, spec } of viewsOf({ ...this.before, topics: this.topics }))
      if (plan.inputs.some((input) => family.has(input))) family.add(spec.name);
    if (![...family].some(this.wishes.isListedElsewhere))
      for (const member of family) this.topics.delete(member);
  }

  assertSource({ name, topic }: Entry, digest: string): void {
    const { wishes, topics } = this;
    const own = topic.schema.spec;
    const stored = topics.get(name);
    const loosened = stored && wishes.isListedElsewhere(name) ? loosenedBy(own, stored.spec) : undefined;
    const conflict = stored && conflictOf(own, stored.spec);
    if (!stored || (conflict && (wishes.replace.includes(name) || stored.kind === 'view'))) {
      if (stored) this.warnings.push(`Source "${name}" starts anew, without its stored rows: ${conflict}`);
      return void topics.set(name, { kind: 'source', ...newLife(), spec: own, digest, revision: 0 });
    }
    if (conflict)
      return this.refuse(
        name,
        `${conflict} To throw the stored rows away, list it in "replace" of redisStreams().`,
      );
    if (loosened)
      return this.refuse(
        name,
        `column "${loosened}" becomes nullable, which the replicas that are running could not follow. Stop them first.`,
      );
    const spec = widen(own, stored.spec);
    const revision = (stored as StoredSource).revision + Number(spec !== stored.spec);
    if (spec !== stored.spec || digest !== stored.digest)
      topics.set(name, {
        ...(stored as StoredSource),
        spec: { ...spec, watermark: own.watermark },
        digest,
        revision,
      });
  }

  assertView(entry: ViewEntry, digest: string): void {
    const { topics, wishes } = this;
    const { name, draft, settings } = entry;
    const { spec } = entry.topic.schema;
    const stored = topics.get(name);
    if (stored?.kind === 'source' && !wishes.replace.includes(name))
      return this.refuse(
        name,
        'it is stored as a source. To throw its rows away, list it in "replace" of redisStreams().',
      );
    const inputs = entry.inputs.map(({ name: input, topic }) => ({
      life: topics.get(input)?.life ?? '',
      spec: topic.schema.spec,
    }));
    const own = { digest, sql: draft.sql, maxStateBytes: settings.maxStateBytes, unlistedSince: undefined };
    const next: StoredView = {
      kind: 'view',
      ...newLife(),
      ...own,
      spec,
      build: newToken(),
      plan: draft.planned.plan,
      inputs,
      bootstrap: draft.bootstrap,
      incomplete: entry.inputs.some((input) => this.viewNamed(input.name)?.incomplete),
    };
    if (!this.canRun(next))
      return this.refuse(name, 'another replica has defined one of its inputs differently.');
    // One that a running replica puts back had a past, unless Redis has lost its inputs with it.
    const isPutBack = !wishes.insists && next.plan.inputs.some((input) => this.before.topics.has(input));
    if (stored?.kind !== 'view') return isPutBack ? this.rebuild(next) : void topics.set(name, next);
    const hasSameShape = isSameShape(spec, stored.spec);
    // The same text has another plan once an input has gained a column, and the stored one still serves.
    const isSame =
      hasSameShape &&
      ((stored.digest === digest && timingOf(stored) === timingOf(next)) ||
        (stored.bootstrap === next.bootstrap && isSameData(stored.plan, next.plan)));
    if (wishes.restarted.has(entry)) this.restarted.add(name);
    else if (isSame && this.canRun(stored) && !this.mustFollow(stored))
      return void (stored.digest === digest && !stored.unlistedSince
        ? undefined
        : topics.set(name, { ...stored, ...own }));
    this.rebuild(hasSameShape ? { ...next, life: stored.life, secret: stored.secret } : next);
  }

  /** The views that this replica does not have follow their inputs, if they can. */
  carryOver(): void {
    for (const view of viewsOf({ ...this.before, topics: this.topics })) {
      const { name } = view.spec;
      if (!this.canRun(view)) {
        this.topics.delete(name);
        this.warnings.push(`View "${name}" is removed from the cluster, since what it reads has changed.`);
      } else if (!this.isRebuilt(name) && this.mustFollow(view)) this.rebuild({ ...view, build: newToken() });
    }
  }

  private rebuild(view: StoredView): void {
    const { plan, inputs, spec, bootstrap } = view;
    const lacksPast = !bootstrap || inputs.some((input) => !input.spec.key);
    const remembers = spec.key !== undefined || holdsRows(plan);
    const readsIncomplete = plan.inputs.some((name) => this.viewNamed(name)?.incomplete);
    const incomplete = (lacksPast && remembers) || readsIncomplete;
    this.topics.set(spec.name, { ...view, incomplete });
    if (plan.inputs.some((name) => this.restarted.has(name))) this.restarted.add(spec.name);
    if (incomplete)
      this.warnings.push(
        `View "${spec.name}" is built anew, without the rows that its inputs no longer hold, so it is incomplete.`,
      );
  }

  private canRun({ plan, inputs }: StoredView): boolean {
    const hasInputs = plan.inputs.every((name, n) => {
      const input = this.topics.get(name);
      return input?.life === inputs[n].life && fits(inputs[n].spec, input.spec);
    });
    const upstream = new Set(plan.inputs);
    for (const name of upstream)
      for (const input of this.viewNamed(name)?.plan.inputs ?? []) upstream.add(input);
    return hasInputs && timeSourcesOf(plan).every((name) => upstream.has(name));
  }

  private viewNamed(name: string): StoredView | undefined {
    const topic = this.topics.get(name);
    return topic?.kind === 'view' ? topic : undefined;
  }

  private isRebuilt(name: string): boolean {
    const buildOf = (topic: StoredTopic | undefined): string | undefined =>
      topic?.kind === 'view' ? topic.build : undefined;
    return buildOf(this.topics.get(name)) !== buildOf(this.before.topics.get(name));
  }

  /** Whether it must start again with an input. The rows that an append-only one has given stand, and so does their sum. */
  private mustFollow({ plan, inputs }: StoredView): boolean {
    return plan.inputs.some(
      (name, n) => this.restarted.has(name) || (this.isRebuilt(name) && inputs[n].spec.key),
    );
  }

  private refuse(name: string, reason: string): void {
    if (!this.wishes.insists) return;
    throw new RingsideError(
      'SCHEMA_MISMATCH',
      `Topic "${name}" does not fit what its cluster has stored: ${reason}`,
      { topic: name },
    );
  }
}

export function reconcile(before: Manifest, wishes: Wishes): Outcome {
  const revision = new Revision(before, wishes);
  for (const name of wishes.dropped) revision.drop(name);
  for (const entry of wishes.entries) {
    if (entry.kind === 'source') revision.assertSource(entry, definitionOf(entry));
    else revision.assertView(entry as ViewEntry, definitionOf(entry));
  }
  revision.carryOver();
  const { topics, warnings } = revision;
  const isSame =
    topics.size === before.topics.size &&
    [...topics].every(([name, topic]) => before.topics.get(name) === topic);
  return { manifest: isSame ? before : { ...before, topics }, warnings };
}
