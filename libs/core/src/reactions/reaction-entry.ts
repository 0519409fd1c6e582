import { parsePositions, RingsideError, toError } from '../../../data/src/index.js';
import type { Item, Logger, Plan, Registry, Subscriber } from '../../../delivery/src/index.js';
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
}

/** A reaction, and the one subscription that it owns. */
export class ReactionEntry {
  readonly kind = 'reaction';
  readonly inputs: readonly Entry[];
  readonly supervisor: Supervisor<ReactionRun>;
  subscriber: Subscriber;
  private readonly owner: string;

  /** Its place is fixed here. It gets nothing until its supervisor starts it. */
  constructor(
    readonly name: string,
    private readonly reaction: AnyReaction,
    policy: RestartPolicy,
    private readonly services: ReactionServices,
  ) {
    const { catalog, registry, logger, events } = services;
    const owner = (this.owner = `Reaction "${name}"`);
    const option = ['name', 'signal'].find((each) => Object.hasOwn(reaction.options ?? {}, each));
    if (option)
      throw new RingsideError('INVALID_OPTION', `${owner}: its options cannot have "${option}".`, { option });
    this.subscriber = this.subscribe(this.plan());
    this.inputs = [reaction.topics].flat().map((topic) => catalog.find(topic, owner));
    const create = (): ReactionRun => new ReactionRun(owner, reaction, () => this.subscription(), logger);
    const supervisor = new Supervisor(owner, '', policy, create, { logger, clock: registry.scheduler.clock });
    supervisor.onChange = () => events.report(this, supervisor);
    this.supervisor = supervisor;
  }

  async stop(grace: number, keepError = false): Promise<void> {
    this.subscriber.pause();
    this.subscriber.release();
    await this.supervisor.stop(grace, keepError);
  }

  private plan(from?: unknown): Plan {
    const { reaction, owner } = this;
    const options = from ? { ...reaction.options, from } : reaction.options;
    return this.services.subscriptions.planFor(owner, reaction.topics, options, 'callback');
  }

  private subscribe(plan: Plan): Subscriber {
    const { catalog, registry } = this.services;
    const handle = (item: Item): unknown =>
      this.reaction.handle(item as never, (this.supervisor.current as ReactionRun).context);
    // The reaction fails with what its call threw, which says more than the notice that ends the subscription.
    let cause: Error | undefined;
    const keepingCause = async (item: Item): Promise<void> => {
      try {
        await handle(item);
      } catch (thrown) {
        throw (cause = toError(thrown));
      }
      cause = undefined;
    };
    return registry.callback(plan, plan.options.onFailure === 'stop' ? keepingCause : handle, {
      handler: { name: this.owner, heldFrom: (topic) => catalog.get(topic.name)?.hold?.cursor.offset },
      onGone: (error) => {
        if (error) void this.supervisor.current?.fail(cause ?? error);
        else if (!registry.closed) void this.supervisor.stop(0);
      },
    });
  }

  /** One that has been ended goes on from where it stood. */
  private subscription(): Subscriber {
    const { state, position } = this.subscriber;
    if (state !== 'cancelled') return this.subscriber;
    try {
      return (this.subscriber = this.subscribe(this.plan({ position })));
    } catch (error) {
      if (!(error instanceof RingsideError) || error.code !== 'POSITION_EXPIRED') throw error;
      // Part of a snapshot has no place in the log, and the rest of it would be lost.
      if (parsePositions(position)?.some(({ sequence }) => sequence === undefined))
        return (this.subscriber = this.subscribe(this.plan('snapshot')));
      this.services.logger.error(
        `${this.owner} has missed changes that the log let go of after ${position}. It goes on from the oldest that are held.`,
      );
      return (this.subscriber = this.subscribe(this.plan('earliest')));
    }
  }
}
