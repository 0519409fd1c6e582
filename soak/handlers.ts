import { setImmediate as turn } from 'node:timers/promises';
import { Injectable, UseGuards, type CanActivate } from '@nestjs/common';
import { OnChange } from 'nestjs-ringside';
import type { Ledger } from './checks/ledger.js';
import { PLANNED_FAILURE } from './checks/log.js';
import { replicaOf, type Delivery, type Replica } from './checks/replica.js';
import type { Expectations } from './model.js';
import type { Workload } from './workload.js';

const TOPICS = ['accounts', 'clicks', 'devices', 'readings', 'join_view'];
const FAIL_EVERY = 997;

const admit: CanActivate = { canActivate: () => true };

/** `@OnChange` methods of each sort. They last the whole run, and what they throw goes to the log. */
@Injectable()
export class Handlers {
  private readonly replicas: ReadonlyMap<string, Replica>;
  private calls = 0;
  private thrown = 0;

  constructor(
    workload: Workload,
    private readonly ledger: Ledger,
  ) {
    this.replicas = new Map(TOPICS.map((topic) => [topic, replicaOf({ topic, from: 0 }, workload)]));
  }

  @OnChange('clicks')
  @OnChange('join_view')
  plain(change: Delivery & { topic: string }): void {
    this.take(change);
  }

  @OnChange(['devices', 'readings'])
  async merged(change: Delivery & { topic: string }): Promise<void> {
    if (this.calls % 100 === 0) await turn();
    this.take(change);
  }

  @OnChange('accounts')
  @UseGuards(admit)
  guarded(change: Delivery & { topic: string }): void {
    this.take(change);
  }

  differences(expected: Expectations): string[] {
    const logged = this.ledger.counts['handler errors logged'];
    return [
      ...[...this.replicas].flatMap(([topic, replica]) => {
        const difference = replica.differenceFrom(expected[topic]);
        return difference ? [`The handler of ${topic} ${difference}`] : [];
      }),
      ...(logged === this.thrown ? [] : [`Handlers threw ${this.thrown} errors, and ${logged} were logged`]),
    ];
  }

  private take(change: Delivery & { topic: string }): void {
    this.ledger.count('changes delivered in the app');
    const problem = this.replicas.get(change.topic)!.take(change);
    if (problem) this.ledger.note(`The handler of ${change.topic}`, problem);
    if (++this.calls % FAIL_EVERY !== 0) return;
    this.thrown++;
    throw new Error(PLANNED_FAILURE);
  }
}
