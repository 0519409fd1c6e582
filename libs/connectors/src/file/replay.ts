import { performance } from 'node:perf_hooks';
import { setTimeout as sleep } from 'node:timers/promises';
import { toTimestamp, type Schema } from '../../../data/src/index.js';
import { badOption } from '../../../core/src/connectors/feeder-options.js';
import type { FileRow } from './file-rows.js';

/** Node fires a longer timer at once. */
const MAX_SLEEP = 2 ** 31 - 1;

export interface ReplaySettings {
  readonly column?: string;
  readonly speed?: number;
  /** Milliseconds of real time. */
  readonly maxWait?: number;
}

/** Spaces rows as their times are spaced. One that is out of order, or has no time, goes with the row before it. */
export class Replay {
  private readonly column: string;
  /** The greatest time so far, and the moment at which its row is due. */
  private latest: number | undefined = undefined;
  private due = 0;

  constructor(
    owner: string,
    schema: Schema,
    private readonly settings: ReplaySettings,
  ) {
    const name = settings.column ?? schema.spec.watermark?.column;
    if (name === undefined)
      throw badOption(owner, 'replay', 'needs a `column`, since the source has no watermark.');
    const type = schema.column(name)?.type.name;
    if (!type)
      throw badOption(owner, 'replay', `names "${name}", which is no column. ${schema.suggestColumn(name)}`);
    if (type !== 'timestamp' && type !== 'date')
      throw badOption(owner, 'replay', `needs a timestamp or a date, and column "${name}" is ${type}.`);
    this.column = name;
  }

  /** Gives the rows in parts, each when it is due. */
  async *paced(batch: readonly FileRow[], signal: AbortSignal): AsyncGenerator<readonly FileRow[]> {
    const { speed = 1, maxWait = Infinity } = this.settings;
    let start = 0;
    for (const [n, { row }] of batch.entries()) {
      const time = toTimestamp(row[this.column]);
      if (time === undefined || time <= (this.latest ?? -Infinity)) continue;
      if (this.latest === undefined) this.due = performance.now();
      else this.due += Math.min((time - this.latest) / speed, maxWait);
      this.latest = time;
      if (this.due <= performance.now()) continue;
      if (n > start) yield batch.slice(start, n);
      start = n;
      for (let left; (left = this.due - performance.now()) > 0;)
        await sleep(Math.min(Math.ceil(left), MAX_SLEEP), undefined, { signal });
    }
    yield batch.slice(start);
  }
}
