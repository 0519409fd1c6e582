import type { Change, ChangeBuilder, Run } from '../../data/src/index.js';

const SIZE = 1024;

/**
 * The latest changes of a feed, built once and frozen for many callbacks. Freezing costs as much as several private
 * copies, so it pays only in a crowd. Callbacks take turns in small steps, which keeps most of them within reach.
 */
export class SharedChanges {
  private readonly changes = new Array<Change | undefined>(SIZE).fill(undefined);

  constructor(private readonly builder: ChangeBuilder) {}

  at(run: Run, at: number): Change {
    const sequence = run.sequence + (at - run.start) + 1;
    const known = this.changes[sequence & (SIZE - 1)];
    return known !== undefined && known.sequence === sequence ? known : this.build(run, at, known);
  }

  clear(): void {
    this.changes.fill(undefined);
  }

  private build(run: Run, at: number, known: Change | undefined): Change {
    const change = this.builder.live(run, at);
    // A straggler must not push out what the crowd is reading.
    if (known !== undefined && known.sequence > change.sequence) return change;
    Object.freeze(change.row);
    if (change.type === 'update') Object.freeze(change.before);
    return (this.changes[change.sequence & (SIZE - 1)] = Object.freeze(change));
  }
}
