import { Injectable, type OnApplicationBootstrap, type OnModuleDestroy } from '@nestjs/common';
import {
  InjectSource,
  OnChange,
  Ringside,
  Source,
  SubscriptionRegistry,
  type Change,
  type RowOf,
} from 'nestjs-ringside';
import { flights, pipeline } from './sources.js';
import { lastPush } from './views.js';

const PERIOD_MS = 500;
/** Rates span so many periods. */
const RATE_PERIODS = 4;
const LATENCY_SAMPLES = 200;

interface Totals {
  readonly seconds: number;
  readonly flights: number;
  readonly changes: number;
}

const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);

/** Measures Ringside, and publishes the figures through Ringside. */
@Injectable()
export class PipelineMeter implements OnApplicationBootstrap, OnModuleDestroy {
  private latencies: number[] = [];
  private totals: Totals[] = [];
  private timer?: NodeJS.Timeout;

  constructor(
    @InjectSource(pipeline) private readonly source: Source<typeof pipeline>,
    private readonly ringside: Ringside,
    private readonly registry: SubscriptionRegistry,
  ) {}

  onApplicationBootstrap(): void {
    this.timer = setInterval(() => this.publish(), PERIOD_MS);
  }

  onModuleDestroy(): void {
    clearInterval(this.timer);
  }

  @OnChange(lastPush)
  onPush({ row }: Change<RowOf<typeof lastPush>>): void {
    if (row.pushed_at === null) return;
    const milliseconds = Number(process.hrtime.bigint() - row.pushed_at) / 1e6;
    this.latencies = [...this.latencies, milliseconds].slice(-LATENCY_SAMPLES);
  }

  private publish(): void {
    const { topics, views } = this.ringside.metrics();
    const changesOf = (wanted: readonly { name: string }[]): number =>
      sum(topics.filter((topic) => wanted.some(({ name }) => name === topic.name)).map((t) => t.sequence));
    const now = {
      seconds: performance.now() / 1000,
      flights: changesOf([flights]),
      changes: changesOf(views),
    };
    // Counting starts after the replay's head start, which is no rate.
    if (now.flights === 0) return;
    const then = this.totals.at(0);
    this.totals = [...this.totals, now].slice(-RATE_PERIODS);
    if (!then) return;

    const sorted = this.latencies.toSorted((a, b) => a - b);
    // A reading that finds no room is skipped: the next one replaces it.
    this.source.tryPush({
      id: 1,
      flights_per_second: (now.flights - then.flights) / (now.seconds - then.seconds),
      changes_per_second: (now.changes - then.changes) / (now.seconds - then.seconds),
      median_ms: sorted.at(Math.floor(sorted.length * 0.5)),
      p95_ms: sorted.at(Math.floor(sorted.length * 0.95)),
      subscriptions: this.registry.size,
      state_bytes: sum(views.map(({ stateBytes }) => stateBytes)),
    });
  }
}
