import { RingsideError } from '../../../data/src/index.js';
import type { Logger, Topic } from '../../../delivery/src/index.js';
import type { Reading } from './protocol.js';

/** The shares of `maxStateBytes` at which a view warns, and below which it may warn again. */
const NEAR = 0.8;
const CLEAR = 0.6;
/** Rows that are left out are added up over this long, since every commit may have one. */
const QUIET = 10_000;

export function tooLarge(view: string, maxStateBytes: number): RingsideError {
  const message = `Its state has reached maxStateBytes (${maxStateBytes}). Bound it with a window or retention, or raise the setting.`;
  return new RingsideError('STATE_FULL', message, { view });
}

/** Keeps a view's figures on the app's thread, and speaks up when they call for it. */
export class ViewGauges {
  lateRows = 0;
  failedRows = 0;
  /** Changes of its sources that it skipped because it was behind. */
  missed = 0;
  lastFailure: string | undefined;
  /** The stored `maxStateBytes`, which may be another replica's. Only the cluster stops the view at it, for all at once. */
  clusterBound: number | undefined;
  private operatorBytes = 0;
  /** The counts at its last rebuild, from which its thread counts anew. */
  private base = { lateRows: 0, failedRows: 0 };
  private told = { lateRows: 0, failedRows: 0, missed: 0 };
  private quiet = false;
  private endQuiet: (() => void) | undefined = undefined;
  private near = false;

  constructor(
    private readonly view: { readonly topic: Topic },
    private readonly logger: Logger,
    private readonly stop: (error: Error) => void,
  ) {}

  /** Its operators' state and its table. */
  get stateBytes(): number {
    return this.operatorBytes + this.topic.tableBytes;
  }

  /** What these totals count happened before this process came. */
  startFrom({ lateRows, failedRows }: Reading): void {
    this.told = { ...this.told, lateRows, failedRows };
  }

  /** Its operators' state is gone. */
  reset(): void {
    this.base = { lateRows: this.lateRows, failedRows: this.failedRows };
    this.operatorBytes = 0;
  }

  read({ stateBytes, lateRows, failedRows, lastFailure }: Reading): void {
    this.operatorBytes = stateBytes;
    this.lateRows = this.base.lateRows + lateRows;
    this.failedRows = this.base.failedRows + failedRows;
    this.lastFailure = lastFailure ?? this.lastFailure;
    this.checkSize();
    if (!this.quiet) this.tell();
  }

  miss(changes: number): void {
    this.missed += changes;
    if (this.quiet) return;
    this.quiet = true;
    this.topic.feed.scheduler.defer(this.tell);
  }

  /** Tells what has been added up, so that nothing is logged once the view is gone. */
  flush(): void {
    this.endQuiet?.();
    this.tell();
    this.endQuiet?.();
    this.quiet = false;
  }

  checkSize(): void {
    const { name, settings } = this.topic;
    const maxStateBytes = this.clusterBound ?? settings.maxStateBytes;
    const share = this.stateBytes / maxStateBytes;
    if (share >= NEAR && !this.near) {
      this.logger.warn(
        `View "${name}" holds ${Math.round(this.stateBytes)} bytes, and will stop at maxStateBytes (${maxStateBytes}). ` +
          `EXPLAIN ${name} shows which state grows.`,
      );
    }
    this.near = share >= (this.near ? CLEAR : NEAR);
    if (share >= 1 && this.clusterBound === undefined) this.stop(tooLarge(name, maxStateBytes));
  }

  private get topic(): Topic {
    return this.view.topic;
  }

  private readonly tell = (): void => {
    const { logger, told, lateRows, failedRows, missed } = this;
    const view = `View "${this.topic.name}"`;
    this.quiet = failedRows > told.failedRows || lateRows > told.lateRows || missed > told.missed;
    if (!this.quiet) return;
    if (failedRows > told.failedRows)
      logger.error(
        `${view} left out ${failedRows - told.failedRows} rows on which an expression failed: ${this.lastFailure}`,
      );
    if (lateRows > told.lateRows)
      logger.warn(
        `${view} dropped ${lateRows - told.lateRows} late changes. A longer watermark delay would take them in.`,
      );
    if (missed > told.missed)
      logger.warn(`${view} fell behind and skipped ${missed - told.missed} changes, so it is incomplete.`);
    this.told = { lateRows, failedRows, missed };
    this.endQuiet = this.topic.feed.scheduler.clock.after(QUIET, this.tell, false);
  };
}
