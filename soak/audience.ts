import { drops, FILTERS, Follower, STRATEGIES, STYLES, type Role, type Surroundings } from './follower.js';
import type { Expectations } from './model.js';
import { LASTING_VIEWS } from './queries.js';
import type { Random } from './random.js';
import { STREAMS, TABLES } from './topics.js';
import { range } from './workload.js';

/** Each style with each strategy, on a stream, a table and a view. */
function cast(random: Random, lanes: number): Role[] {
  return [STREAMS, TABLES, [...LASTING_VIEWS.keys()]].flatMap((topics) =>
    STYLES.flatMap((style) =>
      STRATEGIES.map((strategy) => {
        const filtered = random.below(2) === 0 && (topics === STREAMS || !drops(strategy));
        const filter = filtered ? { form: random.pick(FILTERS), lane: random.below(lanes) } : undefined;
        return { topic: random.pick(topics), style, strategy, filter };
      }),
    ),
  );
}

/** The app's subscribers. One that leaves is replaced by its like, so that the memory they need stays the same. */
export class Audience {
  private readonly followers: Follower[];
  private serial = 0;

  constructor(
    private readonly around: Surroundings,
    private readonly random: Random,
  ) {
    const { plan, lanes } = around.workload;
    this.followers = range(plan.scale).flatMap(() => cast(random, lanes).map((role) => this.follow(role)));
  }

  get size(): number {
    return this.followers.length;
  }

  follow(role: Role): Follower {
    return new Follower(role, ++this.serial, this.around);
  }

  replaceOne(): void {
    const index = this.random.below(this.size);
    this.followers[index].leave();
    this.followers[index] = this.follow(this.followers[index].role);
    this.around.ledger.count('subscribers replaced');
  }

  /** Stalls a quarter of those that writers wait for, or of the others. */
  stall(which: { blocks: boolean }): void {
    for (const follower of this.followers)
      if (follower.blocks === which.blocks && this.random.below(4) === 0) follower.stall();
  }

  recover(which: { blocks: boolean }): void {
    for (const follower of this.followers) if (follower.blocks === which.blocks) follower.recover();
  }

  differences(expected: Expectations): (string | undefined)[] {
    return this.followers.map((follower) => follower.differenceFrom(expected));
  }
}
