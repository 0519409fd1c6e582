import { parsePositions, RingsideError, toError, type ParsedPosition } from '../../../data/src/index.js';
import {
  addCounts,
  NO_COUNTS,
  type Counts,
  type Item,
  type Logger,
  type Plan,
  type Registry,
  type Subscriber,
} from '../../../delivery/src/index.js';
import type { Catalog } from '../catalog.js';
import type { ComponentEvents } from '../components/events.js';
import type { RestartPolicy } from '../components/restart.js';
import { Supervisor } from '../components/supervisor.js';
import type { Entry } from '../entry.js';
import type { Subscriptions } from '../subscriptions.js';
import { ReactionRun } from './reaction-run.js';
import type { AnyReaction } from './reaction.js';

export interface ReactionServices {
  readonly catalog: Catalog;
  readonly registry: Registry;
  readonly subscriptions: Subscriptions;
  readonly events: ComponentEvents;
  readonly logger: Logger;
  /** How long a component may take to stop. */
  readonly grace: number;
}

/** A reaction, and the one subscription that it owns. */
export class ReactionEntry {
  readonly kind = 'reaction';
  readonly inputs: readonly Entry[];
  readonly supervisor: Supervisor<ReactionRun>;
  subscriber: Subscriber;
  private readonly owner: string;
  /** What its earlier subscriptions had counted. */
  private past: Counts = NO_COUNTS;

  /** Its place is fixed here. It gets nothing until its supervisor starts it. */
  constructor(
    readonly name: string,
    private readonly reaction: AnyReaction,
    policy: RestartPolicy,
    private readonly services: ReactionServices,
  ) {
    const { catalog, registry, logger, events, grace } = services;
    const owner = (this.owner = `Reaction "${name}"`);
    const option = ['name', 'signal'].find((each) => Object.hasOwn(reaction.options ?? {}, each));
    if (option)
      throw new RingsideError('INVALID_OPTION', `${owner}: its options cannot have "${option}".`, { option });
    this.subscriber = this.subscribe(this.plan(reaction.options));
    this.inputs = [reaction.topics].flat().map((topic) => catalog.find(topic, owner));
    const create = (): ReactionRun =>
      new ReactionRun(owner, reaction, () => this.subscription(), logger, grace / 2);
    const place = (): string => this.supervisor.current?.place ?? '';
    const supervisor = new Supervisor(owner, place, policy, create, {
      logger,
      clock: registry.scheduler.clock,
    });
    supervisor.onChange = () => events.report(this, supervisor);
    this.supervisor = supervisor;
  }

  async stop(grace: number, keepError = false): Promise<void> {
    this.subscriber.pause();
    this.subscriber.release();
    await this.supervisor.stop(grace, keepError);
  }

  /** Over all its subscriptions. Between two of them, its lag is every change after its position, whatever its filter. */
  metrics(): Counts & { readonly name: string; readonly lag: number } {
    const { name, subscriber, inputs } = this;
    const own = subscriber.metrics();
    const places = subscriber.state === 'cancelled' ? parsePositions(subscriber.position) : undefined;
    const behind = places?.map(({ sequence = 0 }, n) => inputs[n].topic.log.sequence - sequence);
    return { name, lag: behind?.reduce((a, b) => a + b) ?? own.lag, ...addCounts(this.past, own) };
  }

  private plan(options: unknown): Plan {
    return this.services.subscriptions.planFor(this.owner, this.reaction.topics, options, 'callback');
  }

  private planFrom(position: string): Plan {
    const options = (this.reaction.options ?? {}) as { from?: string | object; events?: readonly string[] };
    const { from, events = ['insert', 'update', 'delete'] } = options;
    const wantsLoads = from === 'snapshot' || (typeof from === 'object' && 'position' in from);
    // A position alone would bring it the rows of a bootstrap, which it had not asked for.
    const live =
      wantsLoads || events.includes('reset') ? options.events : events.filter((type) => type !== 'snapshot');
    return this.plan({ ...options, events: live, from: { position } });
  }

  private subscribe(plan: Plan): Subscriber {
    const { catalog, registry } = this.services;
    const handle = (item: Item): unknown =>
      this.reaction.handle(item as never, (this.supervisor.current as ReactionRun).context);
    // The reaction fails with what its call threw, which says more than the notice that ends the subscription.
    let cause: Error | undefined;
    let at = '';
    const keepingCause = async (item: Item): Promise<void> => {
      try {
        await handle(item);
      } catch (thrown) {
        at = 'sequence' in item ? ` at sequence ${item.sequence} of "${item.topic}"` : '';
        throw (cause = toError(thrown));
      }
      cause = undefined;
    };
    return registry.callback(plan, plan.options.onFailure === 'stop' ? keepingCause : handle, {
      handler: { name: this.owner, heldFrom: (topic) => catalog.get(topic.name)?.hold?.cursor.offset },
      resumes: true,
      onGone: (error) => {
        const missed = error instanceof RingsideError ? error.details.missed : undefined;
        const place = cause && typeof missed === 'number' ? `${at}, with ${missed} changes undelivered` : '';
        if (error) void this.supervisor.current?.fail(cause ?? error, place);
        else if (!registry.closed) void this.supervisor.stop(0);
      },
    });
  }

  private resubscribe(plan: Plan): Subscriber {
    const next = this.subscribe(plan);
    this.past = addCounts(this.past, this.subscriber.metrics());
    return (this.subscriber = next);
  }

  /** One that has been ended goes on from where it stood. */
  private subscription(): Subscriber {
    if (this.subscriber.state !== 'cancelled') return this.subscriber;
    const plan = this.planFrom(this.subscriber.position);
    const inputs = [...plan.inputs];
    const missed = inputs.map(() => 0);
    const notices: Error[] = [];
    // Only a topic whose place is gone starts elsewhere, or the others' changes would come twice.
    let subscriber: Subscriber | undefined;
    while (!subscriber) {
      try {
        subscriber = this.resubscribe({ ...plan, inputs });
      } catch (error) {
        if (!(error instanceof RingsideError) || error.code !== 'POSITION_EXPIRED') throw error;
        const n = inputs.findIndex(({ topic }) => topic.name === error.details.topic);
        const { topic, from } = inputs[n];
        const { epoch, sequence: own } = from as ParsedPosition;
        // In a cluster a topic may begin a new epoch, whose sequences start again.
        const isNewEpoch = own !== undefined && epoch !== topic.feed.changes.epoch;
        const sequence = isNewEpoch ? 0 : own;
        if (isNewEpoch) notices.push(error);
        // Part of a snapshot has no place in the log, and rows that were loaded are only in the table.
        const needsSnapshot = sequence === undefined || (!isNewEpoch && sequence >= topic.log.earliest);
        inputs[n] = { ...inputs[n], from: needsSnapshot ? 'snapshot' : 'earliest' };
        if (!needsSnapshot) missed[n] = topic.log.earliest - sequence;
      }
    }
    for (const notice of notices) subscriber.report(notice);
    for (const [n, count] of missed.entries())
      if (count > 0) subscriber.missed(subscriber.inbox.cursors[n], count);
    this.past = addCounts(this.past, { ...NO_COUNTS, dropped: missed.reduce((a, b) => a + b) });
    return subscriber;
  }
}
