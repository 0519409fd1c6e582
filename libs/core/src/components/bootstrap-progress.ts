import { performance } from 'node:perf_hooks';
import type { Logger } from '../../../delivery/src/index.js';
import type { ComponentEvents, Watched } from './events.js';

const EVENT_EVERY = 500;
const LOG_EVERY = 10_000;

/** Counts the rows of one source's bootstrap, and says how it is going. */
export class BootstrapProgress {
  phase: 'started' | 'completed' | 'failed' = 'started';
  rows = 0;
  private emittedAt = performance.now();
  private loggedAt = performance.now();

  constructor(
    private readonly source: Watched,
    private readonly events: ComponentEvents,
    private readonly logger: Logger,
  ) {
    events.emit(source, { type: 'bootstrap', phase: 'started', rows: 0 });
  }

  add(count: number): void {
    const rows = (this.rows += count);
    const now = performance.now();
    if (now - this.emittedAt < EVENT_EVERY) return;
    this.emittedAt = now;
    this.events.emit(this.source, { type: 'bootstrap', phase: 'progress', rows });
    if (now - this.loggedAt < LOG_EVERY) return;
    this.loggedAt = now;
    this.logger.log?.(`Source "${this.source.name}" is still in its bootstrap, with ${rows} rows so far.`);
  }

  end(error?: Error): void {
    if (this.phase !== 'started') return;
    this.phase = error ? 'failed' : 'completed';
    this.events.emit(this.source, {
      type: 'bootstrap',
      phase: this.phase,
      rows: this.rows,
      ...(error && { error }),
    });
  }
}
