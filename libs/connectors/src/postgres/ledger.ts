import { randomBytes } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import type { WorkerContext } from '../../../core/src/worker/public.js';
import type { SourceSettings } from './options.js';
import { offsetsOf, placeOf, type Place } from './place.js';

/** What one run has written to the cluster, and how much of that is stored. */
export class Ledger {
  /** Of the last commit, which may not be stored yet. */
  place: Place;
  /** Postgres may forget its log up to here. */
  stored: bigint;
  private readonly marks = new EventEmitter();

  constructor(
    private readonly context: WorkerContext<SourceSettings>,
    readonly slot: string,
  ) {
    const { owner } = context.data;
    this.place = placeOf(owner, context.resumeFrom) ?? { slot, tables: {}, position: 0n };
    this.update({ mark: undefined });
    this.stored = this.place.position;
    context.onProcessed((offset) => {
      const place = placeOf(owner, offset) as Place;
      this.stored = place.position;
      if (place.mark) this.marks.emit(place.mark);
    });
  }

  get offset(): string {
    return offsetsOf(this.place)(this.place.position);
  }

  update(changes: Partial<Place>): void {
    this.place = { ...this.place, ...changes };
  }

  /** These sources, or all, are no longer in step. */
  forget(sources?: readonly string[]): void {
    const kept = Object.entries(this.place.tables).filter(([name]) => sources?.includes(name) === false);
    this.update({ tables: Object.fromEntries(kept) });
  }

  /** Writes the place with no rows. */
  record(): Promise<void> {
    return this.context.transaction(() => undefined, this.offset);
  }

  /** Resolves once the place is stored, which proves that this replica held the lease at some time after the call. */
  async prove(signal: AbortSignal): Promise<void> {
    const { place, context } = this;
    const mark = randomBytes(6).toString('hex');
    await Promise.all([
      once(this.marks, mark, { signal }),
      context.transaction(() => undefined, offsetsOf({ ...place, mark })(place.position)),
    ]);
  }
}
