import { isThenable, RingsideError, toError, type ErrorCode } from '../../data/src/index.js';
import type { Item } from './inbox.js';
import type { Scheduler } from './scheduler.js';
import type { Logger } from './settings.js';

/** Losses that go to the log are added up over this long, since there may be one for each change. */
const QUIET = 10_000;
/** The stack of these shows only our own code. */
const NOTICES: readonly ErrorCode[] = [
  'LAGGED',
  'UNDELIVERED',
  'DISCONNECTED',
  'SINK_FULL',
  'STOPPED',
  'TIMEOUT',
];

interface Losses {
  missed: number;
  sampling?: boolean;
  unfiltered: number;
  cause?: Error;
}

/** Tells one subscriber's `onError`, or else the log, what went wrong. */
export class Reporter {
  /** By topic. */
  private readonly losses = new Map<string, Losses>();
  private endQuiet?: () => void;
  private flushIsDue = false;

  constructor(
    private readonly subscriber: { readonly name: string; readonly topic: string; readonly state: string },
    private readonly onError: ((error: Error, item?: Item) => unknown) | undefined,
    private readonly logger: Logger,
    private readonly scheduler: Scheduler,
  ) {}

  /** `item` is what a callback failed on. */
  report(error: Error, item?: Item): void {
    const { onError } = this;
    if (onError) this.guard('onError', () => onError(error, item));
    else this.log(this.subscriber.name, error, item);
  }

  missed(topic: string, count: number, sampling: boolean): void {
    const losses = this.lossesOf(topic);
    losses.missed += count;
    losses.sampling = sampling;
    if (!this.endQuiet) this.flush();
  }

  /** It may be called within a write. */
  filterFailed(topic: string, thrown: unknown, rows: number): void {
    const losses = this.lossesOf(topic);
    losses.unfiltered += rows;
    losses.cause ??= toError(thrown);
    if (this.endQuiet || this.flushIsDue) return;
    this.flushIsDue = true;
    this.scheduler.defer(() => this.flush());
  }

  /** Reports what has been added up. */
  flush(): void {
    const losses = [...this.losses];
    this.losses.clear();
    this.endQuiet?.();
    this.endQuiet = undefined;
    this.flushIsDue = false;
    if (losses.length > 0 && !this.onError && this.subscriber.state !== 'cancelled')
      this.endQuiet = this.scheduler.clock.after(QUIET, () => this.flush(), false);
    for (const [topic, { missed, sampling, unfiltered: rows, cause }] of losses) {
      const advice = sampling
        ? 'That is what sampling does. List "lagged" in `events` to take these reports as events.'
        : `To lose none, use backpressure 'block' and do not stay paused.`;
      const lagged = `${missed} changes were missed. ${advice}`;
      if (missed > 0) this.report(new RingsideError('LAGGED', lagged, { topic, missed }));
      if (!cause) continue;
      const message = `${rows} rows were left out, because the filter failed on them: ${cause.message}`;
      this.report(new RingsideError('FILTER_FAILED', message, { topic, rows }, { cause }));
    }
  }

  /** Whatever a user's hook throws must not reach other subscribers. */
  guard(hook: string, call: () => unknown): void {
    const fail = (thrown: unknown): void => this.log(`${hook} of ${this.subscriber.name}`, toError(thrown));
    try {
      const result = call();
      if (isThenable(result)) result.then(undefined, fail);
    } catch (thrown) {
      fail(thrown);
    }
  }

  private lossesOf(topic: string): Losses {
    const losses = this.losses.get(topic) ?? { missed: 0, unfiltered: 0 };
    this.losses.set(topic, losses);
    return losses;
  }

  private log(who: string, error: Error, item?: Item): void {
    const code = error instanceof RingsideError ? error.code : undefined;
    const { stack } = code === 'FILTER_FAILED' ? (error.cause as Error) : error;
    const topic = item && 'topic' in item ? item.topic : this.subscriber.topic;
    const place = item && 'sequence' in item ? `, at sequence ${item.sequence}` : '';
    const message = `${who}, on topic "${topic}"${place}: ${error.message}`;
    this.logger.error(message, code && NOTICES.includes(code) ? undefined : stack);
  }
}
