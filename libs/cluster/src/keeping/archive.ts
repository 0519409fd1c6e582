import { performance } from 'node:perf_hooks';
import type { Context } from '../context.js';
import { writeBlob, type Capture } from '../format/checkpoint.js';
import type { Ledger } from '../ledger.js';
import type { Tenure } from '../presence.js';
import type { Checkpoint } from '../store/store.js';

/** Each has all the tables, so large ones are fewer: about as many as fit in `maxBytes`. */
const [FEW_CHECKPOINTS, MAX_CHECKPOINTS] = [4, 16];

/** A stream's checkpoints, for its keeper: when to make one, and which one to trim to. */
export class Archive {
  private readonly since = performance.now();
  private saving: Promise<void> | undefined = undefined;
  /** The report after which a trim was last refused. */
  private refusedAt: unknown = undefined;

  private constructor(
    private checkpoints: Checkpoint[],
    private readonly ledger: Ledger,
    private readonly tenure: Tenure,
    private readonly context: Context,
  ) {}

  static async open(ledger: Ledger, tenure: Tenure, context: Context): Promise<Archive> {
    return new Archive(
      await ledger.persist((stream) => stream.checkpoints(), tenure.ending),
      ledger,
      tenure,
      context,
    );
  }

  /** Large tables are written less often, but always often enough for the stream to stay within its bound. */
  isDue({ id, total }: { readonly id: number; readonly total: number }): boolean {
    const { maxBytes, maxAge } = this.context.settings;
    const last = this.checkpoints.at(-1);
    if (this.saving || id <= (last?.from ?? 0)) return false;
    if (!last) return true;
    const step = Math.min(maxBytes / 4, Math.max(maxBytes / 16, last.size));
    return total - last.total >= step || this.ledger.now() - last.time >= maxAge / 4;
  }

  /** One at a time, in the order of the calls. */
  save(capture: Capture): Promise<void> {
    const saving: Promise<void> = Promise.resolve(this.saving)
      .then(() => this.write(capture))
      .finally(() => {
        if (this.saving === saving) this.saving = undefined;
        this.ledger.pulse.fire();
      });
    return (this.saving = saving);
  }

  async trim(): Promise<void> {
    const { ledger, tenure } = this;
    const { state } = ledger;
    const base = state === this.refusedAt ? undefined : this.nextBase();
    if (!base || base.from <= state.trimmed) return;
    if (await ledger.persist((stream) => stream.trim(tenure.lease, base.blob), tenure.ending))
      this.checkpoints = this.checkpoints.filter(({ from }) => from >= base.from);
    this.refusedAt = await ledger.current(tenure.ending);
  }

  /** The checkpoint that should be the oldest, as far as the pins allow. */
  private nextBase(): Checkpoint | undefined {
    const { checkpoints, ledger } = this;
    const { maxBytes, maxAge, leaseTimeout } = this.context.settings;
    const fitting = checkpoints.findIndex(({ total }) => ledger.total - total <= maxBytes / 2);
    const bySize = ledger.held <= maxBytes / 2 ? -1 : fitting < 0 ? checkpoints.length - 1 : fitting;
    // After all replicas were down, the groups must have had time to come back.
    const isSettled = performance.now() - this.since > leaseTimeout;
    const byAge = isSettled ? checkpoints.findLastIndex(({ time }) => time <= ledger.now() - maxAge) : -1;
    const allowed = checkpoints.findLastIndex(({ to }) => to <= (ledger.state.floor?.id ?? Infinity));
    return checkpoints[Math.min(allowed, Math.max(bySize, byAge))];
  }

  private async write(capture: Capture): Promise<void> {
    const { ledger, tenure } = this;
    const { from, total, time, topics } = capture;
    const to = topics.reduce((most, { state }) => Math.max(most, state.after), from);
    const checkpoint = { ...(await writeBlob(ledger, capture, tenure.ending)), from, to, total, time };
    const replaced = this.leastUseful(checkpoint.size);
    const blobs = replaced.map(({ blob }) => blob);
    if (!(await ledger.persist((stream) => stream.publish(tenure.lease, checkpoint, blobs), tenure.ending))) {
      tenure.lose();
      tenure.lost.throwIfAborted();
    }
    this.checkpoints = [...this.checkpoints.filter((each) => !replaced.includes(each)), checkpoint];
    this.refusedAt = undefined;
  }

  /** Those that make room for one of this size: each time, the one that is closest to the one before it. */
  private leastUseful(size: number): Checkpoint[] {
    const fitting = Math.floor(this.context.settings.maxBytes / size);
    const most = Math.min(MAX_CHECKPOINTS, Math.max(FEW_CHECKPOINTS, fitting));
    const kept = [...this.checkpoints];
    const replaced: Checkpoint[] = [];
    while (kept.length >= most) {
      const gaps = kept.map(({ total }, n) => (n === 0 ? Infinity : total - kept[n - 1].total));
      replaced.push(...kept.splice(gaps.indexOf(Math.min(...gaps)), 1));
    }
    return replaced;
  }
}
