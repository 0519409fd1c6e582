import {
  arrowColumns,
  badWrite,
  commitTooLarge,
  countingFrom,
  MAX_COMMIT_BYTES,
  RingsideError,
  writeRuns,
  type Rows,
  type WireChange,
} from '../../../data/src/index.js';
import type { SourceEntry } from '../source-entry.js';

/** Readers that keep up are often behind for a moment, after a large commit. */
const PATIENCE = 250;

/** One commit of the app's, from a sender who can try again. It never joins the line, so a refusal is final. */
export class Offer {
  private readonly staged: Rows[] = [];
  private adds = false;
  private bytes = 0;
  /** How many rows and keys it holds. */
  size = 0;

  constructor(private readonly entry: SourceEntry) {}

  addChanges(changes: Iterable<WireChange>): void {
    const { stager } = this.entry.destination;
    writeRuns(stager.schema, changes, (op, rows) =>
      this.add(op, op === 'push' ? stager.rows(rows) : stager.keys(rows)),
    );
  }

  addArrow(op: WireChange['op'], batch: { readonly numRows: number }): void {
    const { stager } = this.entry.destination;
    countingFrom(this.size, () => {
      const columns = arrowColumns(stager.schema, batch);
      const named = Object.entries(columns);
      if (named.length === 0) throw badWrite(stager.schema, {}, 'the Arrow schema has no columns.');
      if (op === 'push') return this.add(op, stager.columns(columns));
      const keyAt = (_: unknown, at: number): object =>
        Object.fromEntries(named.map(([name, values]) => [name, values[at]]));
      this.add(op, stager.keys(Array.from({ length: batch.numRows }, keyAt)));
    });
  }

  /** Calls `then` at a moment when the source would take it, or rejects with the reason why not. */
  async whenTaken(then?: () => Promise<void> | undefined): Promise<void> {
    const { destination, gate, source, topic, name } = this.entry;
    const refusal = (code: 'BOOTSTRAPPING' | 'SOURCE_FULL', reason: string): RingsideError =>
      new RingsideError(code, `Source "${name}": ${reason} Nothing was written.`, { source: name });
    for (const deadline = performance.now() + PATIENCE; ;) {
      if (source.refusal) throw source.refusal();
      destination.assertOpen(this.adds);
      if (topic.held) throw refusal('BOOTSTRAPPING', 'its existing rows are still being loaded.');
      if (gate.waiting === 0 && destination.hasRoom()) return then?.();
      if (performance.now() >= deadline)
        throw destination.obstacle?.()?.error ?? refusal('SOURCE_FULL', 'it is full.');
      await this.movement(deadline - performance.now());
    }
  }

  async commit(): Promise<void> {
    const { destination: topic, gate, source } = this.entry;
    const commit = { parts: this.staged.map((rows) => ({ topic, rows })) };
    if (this.size > 0) await this.whenTaken(() => gate.submit(commit, [gate], source.writer));
  }

  private add(op: WireChange['op'], rows: Rows): void {
    if (rows.end === 0) return;
    if ((this.bytes += rows.bytes) > MAX_COMMIT_BYTES) throw commitTooLarge(this.entry.name);
    this.staged.push(rows);
    this.size += rows.end;
    this.adds ||= op === 'push';
  }

  private async movement(timeout: number): Promise<void> {
    let wake!: () => void;
    const woken = new Promise<void>((resolve) => (wake = resolve));
    const timer = setTimeout(wake, timeout);
    const unwatch = this.entry.destination.watch(wake);
    await woken;
    clearTimeout(timer);
    unwatch();
  }
}
