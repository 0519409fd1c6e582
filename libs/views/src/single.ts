import { INSERT } from '../../data/src/index.js';
import type { Context, Operator } from './operator.js';

/** Emits one row of no columns, in the view's first step. */
export class Single implements Operator {
  readonly bytes = 0;
  readonly due = Infinity;
  private emitted: boolean;

  constructor(
    private readonly context: Context,
    saved?: unknown,
  ) {
    this.emitted = saved === true;
  }

  push(): void {}

  finish(): void {
    if (this.emitted) return;
    this.emitted = true;
    this.context.emit([Uint8Array.of(INSERT)], 0, 1);
  }

  save(): boolean {
    return this.emitted;
  }
}
