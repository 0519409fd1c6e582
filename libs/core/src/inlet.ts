import type { Commit, Layout } from '../../data/src/index.js';
import type { DeliverySettings, Room } from '../../delivery/src/index.js';
import { LinkReader, type Dispatcher, type Link, type WaitStrategy } from '../../threads/src/index.js';

/** The bits of a slot's flags. */
export const STOPPING = 1;
export const STATE_FULL = 2;

/** What decides how much a writer on another thread may send. A topic is one. */
export interface Credit {
  readonly settings: DeliverySettings;
  readonly held: boolean;
  readonly stateIsFull: boolean;
  readonly feed: { room(): Room; watch(watcher: () => void): () => void; moved(): void };
}

/** The receiving end of a link, joined to the topics that it feeds. Their room goes back to the writer as credit. */
export class Inlet<Target extends { readonly topic: Credit }> {
  private readonly reader: LinkReader<Target>;
  private readonly unwatch: readonly (() => void)[];

  constructor(
    link: Link,
    targets: readonly { readonly topic: Target; readonly layout: Layout }[],
    private readonly dispatcher: Dispatcher,
    strategy: () => WaitStrategy,
    onCommit: (commit: Commit<Target>) => void,
  ) {
    this.reader = new LinkReader(link, targets, (commit) => {
      onCommit(commit);
      // A postscript uses the first topic's credit, even if the commit wrote nothing to it.
      if (commit.postscript !== undefined) targets[0].topic.topic.feed.moved();
    });
    this.unwatch = targets.map(({ topic: { topic } }, id) => {
      const grant = (): void => this.grant(topic, id);
      grant();
      return topic.feed.watch(grant);
    });
    dispatcher.attach(this.reader, strategy);
  }

  /** Reaches a writer that is too busy to read its messages. */
  signalStop(): void {
    for (const slot of this.reader.slots) slot.setFlag(STOPPING, true);
  }

  close(): void {
    for (const unwatch of this.unwatch) unwatch();
    this.dispatcher.detach(this.reader);
  }

  private grant(topic: Credit, id: number): void {
    const slot = this.reader.slots[id];
    const { capacity, maxBytes } = topic.settings;
    const { rows, bytes } = topic.held ? { rows: -capacity, bytes: -maxBytes } : topic.feed.room();
    const wasFull = (slot.flags & STATE_FULL) !== 0;
    slot.setFlag(STATE_FULL, topic.stateIsFull);
    const vouched = (wasFull || topic.stateIsFull) && slot.vouchForFlags();
    if (slot.grant(rows, bytes) || vouched || wasFull !== topic.stateIsFull) this.reader.doorbell.ring();
  }
}
