import type { Context } from '../context.js';
import type { Bookmark } from '../format/group-record.js';
import type { Ledger } from '../ledger.js';

/** Keeps the streams that a group reads from being trimmed past its bookmarks. */
export class GroupPins {
  private ledgers: Ledger[] | undefined = undefined;

  constructor(
    private readonly name: string,
    private readonly context: Context,
  ) {}

  /** They are renewed until `leave`. */
  set(bookmarks: ReadonlyMap<string, Bookmark>): void {
    const { context, name } = this;
    const ids = new Map<Ledger, number>();
    for (const { stream, id } of bookmarks.values()) {
      const ledger = context.ledger(stream);
      ids.set(ledger, Math.min(id, ids.get(ledger) ?? id));
    }
    // A replica may have died between the group's move out of a merged stream and the end of its pin there.
    const merged = (): Ledger[] =>
      [...ids.keys()].flatMap(({ manifest }) => manifest.merged.map((stream) => context.ledger(stream)));
    for (const ledger of this.ledgers ?? merged()) if (!ids.has(ledger)) ledger.presence.unpin(name);
    for (const [{ presence }, id] of ids)
      presence.pin(name, () => ({ id, ttl: context.settings.groupExpiry }));
    this.ledgers = [...ids.keys()];
  }

  /** Has `tell` report them once more, and leaves them to last for `groupExpiry`. */
  async leave(tell: (ledger: Ledger) => Promise<unknown>): Promise<void> {
    const { ledgers = [], name } = this;
    await Promise.allSettled(ledgers.map(tell));
    for (const { presence } of ledgers) presence.leavePin(name);
  }
}
