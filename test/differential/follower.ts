import { inspect } from 'node:util';

const shown = (row) => inspect(row, { depth: null, breakLength: Infinity });

/** Folds a view's changes into rows, as a client would, and holds each change to the rules of a change stream. */
export class Follower {
  private readonly held = new Map<string, Record<string, unknown>>();
  private readonly waiting = [];
  private readonly errors = [];
  readonly subscription;

  /** In an `ordered` view, an update may change only a sort column that is not selected. */
  constructor(
    subs,
    view: string,
    private readonly ordered: boolean,
  ) {
    this.subscription = subs.onChange(view, (change) => void this.waiting.push(change), {
      from: 'snapshot',
      onError: (error) => void this.errors.push(error),
    });
  }

  /** Takes the changes of the last `commits` commits, and gives the rows. */
  fold(commits: number): Record<string, unknown>[] {
    if (this.errors.length > 0) throw this.errors[0];
    const counts = new Map<string, number>();
    for (const change of this.waiting.splice(0)) {
      const { type, row, key } = change;
      const held = this.held.get(key);
      const refuse = (reason: string) => {
        throw new Error(`The ${type} of ${shown(row)} ${reason}. Its key held ${shown(held)}`);
      };
      if (type !== 'snapshot') counts.set(key, (counts.get(key) ?? 0) + 1);
      if (counts.get(key) > commits) refuse(`is change ${counts.get(key)} of its key in ${commits} commits`);
      if ((type === 'insert' || type === 'snapshot') && held) refuse('repeats a key');
      if (type === 'delete' && shown(row) !== shown(held)) refuse('has the wrong row');
      if (type === 'update' && shown(change.before) !== shown(held))
        refuse(`comes from ${shown(change.before)}`);
      if (type === 'update' && shown(row) === shown(held) && !this.ordered) refuse('changes nothing');
      if (type === 'delete') this.held.delete(key);
      else this.held.set(key, row);
    }
    return [...this.held.values()];
  }
}
