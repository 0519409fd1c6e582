import {
  flag,
  parseOptions,
  RingsideError,
  Schema,
  Tag,
  topicName,
  type TopicRef,
} from '../../../data/src/index.js';
import {
  type ChannelSubscriber,
  Filters,
  Planner,
  Registry,
  SUBSCRIBE_RULES,
  Topic,
  type Logger,
  type Scheduler,
} from '../../../delivery/src/index.js';
import { Dispatcher } from '../../../threads/src/index.js';
import { Inlet } from '../inlet.js';
import type { FromWorker, Joined, Refused, WorkerSetup } from './protocol.js';

const { events, signal } = SUBSCRIBE_RULES;

/** The topics that a worker reads. Each subscription mirrors its topic's changes into a log on this thread. */
export class Inputs {
  private readonly pending = new Map<number, (answer: Joined | Refused) => void>();
  private readonly registry: Registry;
  private readonly planner = new Planner(new Filters());
  private readonly dispatcher: Dispatcher;
  private lastId = 0;
  private closed = false;

  constructor(
    private readonly setup: WorkerSetup,
    private readonly scheduler: Scheduler,
    private readonly post: (message: FromWorker) => void,
  ) {
    const log = (text: string, stack?: string): void => post({ type: 'log', text, stack });
    // The app warns of workers that are behind.
    const logger: Logger = { error: log, warn: () => undefined };
    this.registry = new Registry(logger, scheduler);
    this.dispatcher = new Dispatcher(setup.dispatcher, () => scheduler.runReady());
  }

  answer(answer: Joined | Refused): void {
    this.pending.get(answer.id)?.(answer);
    this.pending.delete(answer.id);
  }

  async subscribe(reference: TopicRef, given: unknown): Promise<ChannelSubscriber> {
    const owner = `${this.setup.owner}, subscribe("${topicName(reference, this.setup.owner)}")`;
    const options = { ...parseOptions(owner, given, { events, batch: flag, signal }), backpressure: 'block' };
    const id = ++this.lastId;
    const [answer, { encodeArrow }] = await Promise.all([
      new Promise<Joined | Refused>((resolve) => {
        this.pending.set(id, resolve);
        this.post({ type: 'join', id, topic: reference });
      }),
      options.batch ? import('../../../data/src/arrow-output.js') : { encodeArrow: undefined },
    ]);
    if (answer.type === 'refused') throw new RingsideError(answer.code, answer.message);

    const { schema, settings, history, link } = answer;
    const topic = new Topic(
      new Schema(schema),
      settings,
      history,
      this.scheduler,
      this.registry.logger,
      encodeArrow,
    );
    const target = { topic: { topic }, layout: topic.schema.changes };
    const inlet = new Inlet(
      link,
      [target],
      this.dispatcher,
      () => settings.waitStrategy,
      ({ parts, postscript }) => {
        const sent =
          postscript === undefined ? undefined : (JSON.parse(postscript) as Pick<Tag, 'text' | 'stamps'>);
        const tag = sent && new Tag(sent.text, sent.stamps);
        for (const part of parts) {
          if (part.rows) topic.mirror(part.rows, part.timestamp ?? 0, tag);
          else topic.advanceWatermark(part.watermark);
        }
      },
    );
    const leave = (): void => {
      inlet.close();
      this.post({ type: 'leave', id });
    };
    try {
      const channel = this.registry.channel(
        this.planner.plan({ topics: [topic], options, owner }, 'channel'),
        { onGone: leave },
      );
      if (this.closed) channel.end();
      return channel;
    } catch (error) {
      leave();
      throw error;
    }
  }

  /** Ends each channel after all that the app has sent it. */
  async close(): Promise<void> {
    await this.dispatcher.caughtUp();
    this.closed = true;
    for (const subscriber of this.registry.list()) subscriber.end();
  }
}
