import type { Encoding, Frame } from '../../../core/src/index.js';
import { rowsIn, typeInRun, type Point, type Run } from '../../../data/src/index.js';
import type { Scope } from '../scope.js';
import type { Seal } from '../seal.js';
import { keysOf, visibleRuns } from './visible.js';

/** `position` is where to resume. After a `reset` there is none until `ready`. */
export type RemoteEvent<Row = Record<string, unknown>> =
  | {
      readonly type: 'snapshot' | 'insert' | 'update' | 'delete';
      /** An append-only topic's rows have none. */
      readonly key?: string;
      /** Of the granted columns. */
      readonly row: Row;
      readonly position?: string;
    }
  | { readonly type: 'reset' }
  | { readonly type: 'ready'; readonly position: string }
  | { readonly type: 'lagged'; readonly missed: number }
  | { readonly type: 'order'; readonly keys: readonly string[] };

/** Each reader builds objects of its own from it. */
export interface Events extends Frame {
  readonly events: () => Iterator<RemoteEvent>;
  readonly keys?: string;
}

/** About what a row that is kept for other readers holds on to. */
const ROW_BYTES = 256;

/** Makes one scope's changes into objects, for a reader in this process. */
export class EventEncoding implements Encoding<Events> {
  constructor(
    private readonly scope: Scope,
    private readonly seal: Seal,
  ) {}

  changes(all: readonly Run[], point: Point | undefined): Events {
    const runs = visibleRuns(this.scope, all);
    const rows = runs.reduce((sum, run) => sum + rowsIn(run), 0);
    return {
      bytes: rows * ROW_BYTES,
      empty: rows === 0,
      events: () => this.eventsOf(runs, point !== undefined),
    };
  }

  order(runs: readonly Run[], previous: Events | undefined): Events {
    const keys = JSON.stringify(keysOf(runs, this.seal.keyAt as NonNullable<Seal['keyAt']>));
    const events = (): Iterator<RemoteEvent> =>
      [{ type: 'order', keys: JSON.parse(keys) as string[] } as const].values();
    return previous?.keys === keys ? previous : { bytes: keys.length, empty: false, events, keys };
  }

  private *eventsOf(runs: readonly Run[], hasPositions: boolean): Iterator<RemoteEvent> {
    const { seal, scope } = this;
    const decoders = scope.columns.map(
      (column) => [column.name, scope.topic.feed.batches.decoderOf(column)] as const,
    );
    for (const run of runs) {
      for (let at = run.start; at < run.end; at++) {
        yield {
          type: typeInRun(run, at),
          key: seal.keyAt?.(run.chunk, at),
          row: Object.fromEntries(decoders.map(([name, decode]) => [name, decode(run.chunk, at)])),
          position: hasPositions ? seal.position(run.sequence + (at - run.start) + 1) : undefined,
        };
      }
    }
  }
}
