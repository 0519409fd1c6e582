import type { Ringside } from 'nestjs-ringside';
import type { Audience } from './audience.js';
import type { Ledger } from './checks/ledger.js';
import { STYLES, type Follower } from './follower.js';
import type { Expectations } from './model.js';
import { QUERIES, type Query } from './queries.js';
import type { Random } from './random.js';
import { untilNone } from './waiting.js';

const KINDS = Object.keys(QUERIES);

interface PassingView {
  readonly name: string;
  readonly query: Query;
  readonly follower: Follower;
}

/** One view of each kind, which are dropped in turn and created again under a new name. */
export class PassingViews {
  private readonly views: PassingView[] = [];
  private created = 0;

  constructor(
    private readonly ringside: Ringside,
    private readonly audience: Audience,
    private readonly random: Random,
    private readonly ledger: Ledger,
  ) {}

  get queries(): [string, Query][] {
    return this.views.map(({ name, query }) => [name, query]);
  }

  async fill(): Promise<void> {
    while (this.views.length < KINDS.length) {
      const kind = KINDS[this.created++ % KINDS.length];
      const name = `${kind}_${this.created}`;
      const query = QUERIES[kind](this.random.below(200));
      await this.ringside.execute(`CREATE VIEW ${name} ${query.sql}`);
      const follower = this.audience.follow({
        topic: name,
        style: this.random.pick(STYLES),
        strategy: 'block',
      });
      this.views.push({ name, query, follower });
    }
  }

  async replaceOldest(): Promise<void> {
    const { name, follower } = this.views.shift()!;
    await this.ringside.execute(`DROP VIEW ${name}`);
    await untilNone(() => [!follower.ended && `The subscriber of ${name} has outlived it`]);
    await this.fill();
    this.ledger.count('views replaced');
  }

  differences(expected: Expectations): (string | undefined)[] {
    return this.views.map(({ follower }) => follower.differenceFrom(expected));
  }
}
