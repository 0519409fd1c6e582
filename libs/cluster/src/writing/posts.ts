import type { Entry, Feeder } from '../../../core/src/replicating.js';
import type { Context } from '../context.js';
import { connected } from '../deploying/families.js';
import type { Ledger } from '../ledger.js';
import type { Job, Tenure } from '../presence.js';
import type { Mirror } from '../reading/mirror.js';
import { Pulse } from '../waiting.js';
import { Assignment } from './assignment.js';
import type { Outbox, OutboxOwner } from './outbox.js';

type MirrorOf = (entry: Entry) => Mirror | undefined;

/** The lease of a connector, which a bootstrap provider that waits for its anchor shares. */
class Post implements Job {
  readonly name: string;
  isRetired = false;
  /** Where it is wanted. */
  private ledger: Ledger | undefined = undefined;

  constructor(
    readonly assignments: readonly Assignment[],
    private readonly mirrorOf: MirrorOf,
    private readonly context: Context,
  ) {
    this.name = (assignments.find(({ feeder }) => feeder.role === 'connector') ?? assignments[0]).name;
    for (const assignment of assignments) assignment.onWish = () => void this.review();
  }

  /** One that has returned keeps its lease, so that it does not run again on another replica. */
  get isHeavy(): boolean {
    return this.assignments.some(({ feeder }) => feeder.supervisor.active);
  }

  get isMovable(): boolean {
    return this.assignments.every(({ feeder, isResumable }) => isResumable || !feeder.supervisor.active);
  }

  async review(): Promise<void> {
    const { assignments, ledger: last } = this;
    const mirrors = assignments.flatMap(({ feeder }) => feeder.sources.map(this.mirrorOf));
    const ledgers = new Set(mirrors.map((mirror) => mirror?.fold.ledger));
    const [only] = ledgers.size === 1 ? ledgers : [];
    // A provider that waits for a connector which does not run here would keep the lease from a replica where it does.
    const isStuck = assignments.some(({ isWanted, feeder }) => !isWanted && feeder.anchor?.isLifted);
    const isWanted =
      !this.isRetired &&
      assignments.some((each) => each.isWanted && (each.feeder.role === 'connector' || !isStuck));
    this.ledger = isWanted && only?.state.sealedTo === undefined ? only : undefined;
    this.ledger?.presence.want(this);
    if (last !== this.ledger) await last?.presence.drop(this);
  }

  async run(tenure: Tenure): Promise<void> {
    const { assignments, ledger, context } = this;
    const { ending } = tenure;
    if (!ledger) return;
    // What the last holder wrote decides which sources have yet to be loaded.
    const { head } = await ledger.current(ending);
    const sources = assignments.flatMap(({ feeder }) => feeder.sources);
    await ledger.pulse.until(
      () => sources.every((source) => this.mirrorOf(source)?.hasHad(ledger, head)),
      ending,
    );
    const values = await ledger.persist((stream) => stream.values(), ending);
    ending.throwIfAborted();
    let ended: Promise<unknown> = Promise.resolve();
    // At once, so that a connector is stopping by the time that its writes are refused.
    ending.addEventListener('abort', () => {
      const wanted = assignments.filter(({ isWanted }) => isWanted);
      for (const assignment of assignments) assignment.close();
      ended = Promise.all(wanted.map(({ feeder }) => feeder.supervisor.revoke(context.grace)));
    });
    const outboxes = assignments.flatMap((assignment) => assignment.open(ledger, tenure, values));
    for (const assignment of assignments) assignment.begin();
    await new Pulse().next(ending);
    await ended;
    await Promise.all(outboxes.map((outbox) => outbox.flushed()));
  }
}

/** This replica's connectors and bootstrap providers. */
export class Posts {
  /** The connectors that run on every replica. */
  private readonly unleased = new Map<Assignment, readonly Outbox[]>();
  private waiting: Assignment[] = [];
  private posts: Post[] = [];
  private isRetired = false;

  constructor(
    private readonly owner: OutboxOwner,
    private readonly mirrorOf: MirrorOf,
    private readonly context: Context,
  ) {}

  get outboxes(): Outbox[] {
    return [...this.unleased.values()].flat();
  }

  add(feeder: () => Feeder): Assignment {
    const assignment = new Assignment(feeder, this.owner, this.context);
    this.waiting.push(assignment);
    return assignment;
  }

  /** The topics that this replica can follow have changed, or their streams. */
  review(): void {
    const isGone = ({ feeder }: Assignment): boolean => feeder.sources.some(({ dropped }) => dropped);
    const ready = this.waiting.filter(({ feeder }) => feeder.sources.every(this.mirrorOf));
    this.waiting = this.waiting.filter((each) => !ready.includes(each) && !isGone(each));
    for (const [assignment, outboxes] of this.unleased)
      if (isGone(assignment) && outboxes.every(({ isEmpty }) => isEmpty)) this.unleased.delete(assignment);
    for (const assignment of ready) this.name(assignment);
    for (const assignment of ready.filter(({ feeder }) => feeder.everyReplica)) {
      const { ledger } = (this.mirrorOf(assignment.feeder.sources[0]) as Mirror).fold;
      this.unleased.set(assignment, assignment.open(ledger));
      assignment.begin();
    }
    const leased = ready.filter(({ feeder }) => !feeder.everyReplica);
    const linksOf = (own: Assignment): Assignment[] =>
      leased.filter((other) => waitsFor(own.feeder, other.feeder) || waitsFor(other.feeder, own.feeder));
    for (const group of connected(leased, linksOf))
      this.posts.push(new Post(group, this.mirrorOf, this.context));
    for (const post of this.posts) {
      post.isRetired ||= this.isRetired || post.assignments.every(isGone);
      void post.review();
    }
    this.posts = this.posts.filter(({ assignments }) => !assignments.every(isGone));
  }

  async retire(): Promise<void> {
    this.isRetired = true;
    for (const post of this.posts) post.isRetired = true;
    await Promise.all(this.posts.map((post) => post.review()));
  }

  /** Several may have one name, and are then told apart by the order in which the modules list them. */
  private name(assignment: Assignment): void {
    const { feeder } = assignment;
    const isTwin = (other: Feeder): boolean => labelOf(other) === labelOf(feeder);
    const nth = this.context.feeders().all.filter(isTwin).indexOf(feeder);
    assignment.name = `${labelOf(feeder)}${nth > 0 ? ` (${nth + 1})` : ''}`;
  }
}

/** One that is named after its sources goes by the first, so that a deploy which adds another keeps its lease and its offset. */
function labelOf({ role, name, sources }: Feeder): string {
  const names = sources.map((source) => source.name);
  return `${role} ${name === names.join(', ') ? names[0] : name}`;
}

function waitsFor(provider: Feeder, { anchor, sources }: Feeder): boolean {
  return (
    provider.role === 'bootstrap' &&
    anchor !== undefined &&
    sources.some((source) => provider.sources.includes(source))
  );
}
