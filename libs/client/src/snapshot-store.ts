import type { LiveSnapshot, Untyped } from './api.js';
import { tell } from './errors.js';
import { demand } from './options.js';

type Status = Omit<LiveSnapshot, 'rows'>;

/** Holds a snapshot that stays the same object until it differs. Rows are built only for someone who looks. */
export class SnapshotStore {
  private readonly listeners = new Set<() => void>();
  private status: Status = { state: 'connecting', error: undefined, missed: 0 };
  private current: LiveSnapshot = { rows: [], ...this.status };
  /** Set while the rows may be out of date. */
  private readRows: (() => Untyped[]) | undefined;

  get missed(): number {
    return this.status.missed;
  }

  snapshot(): LiveSnapshot {
    const { current, status } = this;
    let { rows } = current;
    const fresh = this.readRows?.();
    this.readRows = undefined;
    if (fresh && (fresh.length !== rows.length || fresh.some((row, n) => row !== current.rows[n])))
      rows = fresh;
    // An error comes only with a change of state.
    if (rows !== current.rows || status.state !== current.state || status.missed !== current.missed) {
      this.current = { rows, ...status };
    }
    return this.current;
  }

  subscribe(listener: () => void): () => void {
    demand(typeof listener === 'function', 'subscribe() takes a function.');
    // While there are listeners `current` is up to date, so that they are told only of what happens from now on.
    this.snapshot();
    // A function may be subscribed twice, and each is undone by itself.
    const own = (): void => listener();
    this.listeners.add(own);
    return () => void this.listeners.delete(own);
  }

  update(status: Partial<Status>, readRows = this.readRows): void {
    this.status = { ...this.status, ...status };
    this.readRows = readRows;
    const before = this.current;
    if (this.listeners.size === 0 || this.snapshot() === before) return;
    for (const listener of [...this.listeners]) if (this.listeners.has(listener)) tell(listener);
  }
}
