import type { RingsideMetrics, RingsideStatus, Subscription } from '../../../core/src/index.js';
import type { Ringside, SubscriptionRegistry } from '../providers.js';

type SubscriptionMetrics = ReturnType<Subscription['metrics']>;

const COUNTS = ['delivered', 'dropped', 'failed', 'retried'] as const;

/** All the subscriptions to one topic, or to one list of them. */
export type Audience = { name: string; lag: number; maxLag: number } & Record<
  (typeof COUNTS)[number],
  number
>;

/** What every instrument reads in one collection. */
export interface Sample {
  readonly status: RingsideStatus;
  readonly metrics: RingsideMetrics;
  readonly audiences: readonly Audience[];
  readonly reactions: readonly (SubscriptionMetrics & { readonly name: string })[];
}

export class Sampler {
  /** Counts grow by what each subscription has added since the last sample, so that none falls when one leaves. */
  private readonly audiences = new Map<string, Audience>();
  private readonly counted = new WeakMap<Subscription, SubscriptionMetrics>();

  constructor(
    private readonly ringside: Ringside,
    private readonly registry: SubscriptionRegistry,
  ) {}

  take(): Sample {
    const { ringside, registry, audiences } = this;
    const status = ringside.status();
    const metrics = ringside.metrics();
    for (const audience of audiences.values()) audience.lag = audience.maxLag = 0;
    for (const { name } of metrics.topics) this.audienceOf(name);
    for (const subscription of registry.list()) this.count(subscription);
    const topics = new Set(metrics.topics.map(({ name }) => name));
    for (const name of audiences.keys())
      if (!name.split(',').every((topic) => topics.has(topic))) audiences.delete(name);
    const reactions = status.reactions.flatMap(({ name, subscription }) => {
      const own = registry.get(subscription)?.metrics();
      return own ? { name, ...own } : [];
    });
    return { status, metrics, audiences: [...audiences.values()], reactions };
  }

  private count(subscription: Subscription): void {
    const audience = this.audienceOf(subscription.topic);
    const [last, now] = [this.counted.get(subscription), subscription.metrics()];
    for (const count of COUNTS) audience[count] += Math.max(0, now[count] - (last?.[count] ?? 0));
    audience.lag += now.lag;
    audience.maxLag = Math.max(audience.maxLag, now.lag);
    this.counted.set(subscription, now);
  }

  private audienceOf(name: string): Audience {
    let audience = this.audiences.get(name);
    if (!audience) {
      audience = { name, lag: 0, maxLag: 0, delivered: 0, dropped: 0, failed: 0, retried: 0 };
      this.audiences.set(name, audience);
    }
    return audience;
  }
}
