import {
  ownRows,
  Schema,
  Stager,
  type Commit,
  type Note,
  type RowEncoder,
  type Rows,
} from '../../../data/src/index.js';
import type { DeliverySettings } from '../../../delivery/src/index.js';
import { DataRingWriter, Doorbell, NotificationWriter, Slot } from '../../../ring/src/index.js';
import { ENDS_COMMIT, LinkWriter, SILENT, type Sending } from '../../../threads/src/index.js';
import { STATE_FULL, STOPPING } from '../inlet.js';
import { stateFull, type Destination, type Sequencer } from '../write/destination.js';
import type { WorkerSetup } from './protocol.js';

/** A source on a worker thread. Its room is the credit in its slot. */
export class LinkDestination implements Destination {
  readonly stored: (() => Promise<void>) | undefined;
  private readonly encode: RowEncoder;

  constructor(
    private readonly outlet: Outlet,
    readonly stager: Stager,
    readonly settings: DeliverySettings,
    readonly writer: LinkWriter,
    private readonly slot: Slot,
  ) {
    this.stored = outlet.stored;
    this.encode = writer.compileEncoder(stager.schema);
  }

  tryRow(row: unknown): boolean {
    const { slot } = this;
    const clear = slot.flags === 0 && this.outlet.idle && slot.hasCredit();
    return (clear && this.writer.tryRow(row, this.encode)) || this.tryStaged(row);
  }

  /** `true` says that the row will outlive this thread, so all of the commit goes through the ring now. */
  tryNoted(rows: Rows, note: Note): boolean {
    if (!this.writer.hasRoomFor(1)) return false;
    this.outlet.sendBlocking(this.outlet.send({ parts: [{ topic: this, rows }], note }, 0));
    return true;
  }

  hasRoom(): boolean {
    const { slot } = this;
    // Deletes that are still on their way may make room in a full table, so a write waits to hear.
    return this.outlet.pump() && slot.hasCredit() && (!(slot.flags & STATE_FULL) || slot.flagsAreCurrent);
  }

  hasReserve(): boolean {
    const { capacity, maxBytes } = this.settings;
    return this.slot.rowCredit() - this.outlet.queuedRows > -capacity && this.slot.byteCredit() > -maxBytes;
  }

  assertOpen(adds: boolean): void {
    const { slot, outlet } = this;
    if (slot.flags & STOPPING) outlet.onStop();
    const full = adds && outlet.idle && slot.flagsAreCurrent && slot.flags & STATE_FULL;
    if (full) throw stateFull(this.stager.schema.name, this.settings.maxStateBytes);
  }

  watch(watcher: () => void): () => void {
    return this.outlet.watch(watcher);
  }

  /** Only the app's own writes time out. */
  stall(): undefined {}

  private tryStaged(row: unknown): boolean {
    const rows = this.stager.row(row);
    const hasRoom = this.hasRoom();
    this.assertOpen(true);
    if (!hasRoom) return false;
    if (!this.writer.mustSpill(rows)) return this.writer.tryRows(rows, ENDS_COMMIT);
    // `true` says that the row will outlive this thread, so one larger than the ring goes through it now.
    this.outlet.sendBlocking(this.writer.sendRows(rows, ENDS_COMMIT));
    return true;
  }
}

interface Transfer {
  readonly sending: Sending;
  readonly rows: number;
  readonly resolve: () => void;
}

/**
 * A worker's end of its link to the app. Commits cross one at a time, so their pieces never mix. That holds nothing
 * up for long: the dispatcher frees the rings whatever subscribers do, and a commit without credit never gets here.
 */
export class Outlet implements Sequencer<LinkDestination> {
  readonly destinations: readonly LinkDestination[];
  /** Whether no commit is part of the way across. */
  idle = true;
  queuedRows = 0;
  private readonly transfers: Transfer[] = [];
  private readonly watchers = new Set<() => void>();
  private readonly doorbell: Doorbell;
  private listening = false;

  constructor(
    { link, sources, dispatcher }: WorkerSetup,
    readonly onStop: () => void,
    /** There if a write is to wait until its cluster has stored it. */
    readonly stored: (() => Promise<void>) | undefined,
  ) {
    this.doorbell = new Doorbell(link.doorbell);
    const notifications = new NotificationWriter(link.notifications);
    this.destinations = sources.map(({ schema: spec, settings }, id) => {
      const schema = new Schema(spec);
      const slot = new Slot(link.slots, id);
      const writer = new LinkWriter(
        new DataRingWriter(link.topics[id].ring),
        schema.rows,
        dispatcher.batchBySource,
      );
      writer.data.join();
      writer.receivers.push({ notifications, slot });
      return new LinkDestination(this, new Stager(schema), settings, writer, slot);
    });
  }

  commit(commit: Commit<LinkDestination>): Promise<void> | undefined {
    const { parts, note, silent } = commit;
    const mark = silent ? SILENT : 0;
    const [only] = parts;
    const simple = this.idle && parts.length === 1 && note === undefined;
    if (simple && only.rows && only.topic.writer.tryRows(only.rows, mark | ENDS_COMMIT))
      return this.stored?.();
    const owned = parts.map((part) =>
      part.rows ? { ...part, rows: ownRows(part.topic.stager.schema.rows, part.rows) } : part,
    );
    const rows = owned.reduce((sum, part) => sum + (part.rows?.end ?? 0), 0);
    const sent = new Promise<void>((resolve) => {
      this.transfers.push({ sending: this.send({ parts: owned, note }, mark), rows, resolve });
    });
    this.idle = false;
    this.queuedRows += rows;
    if (this.pump()) return this.stored?.();
    void this.listen();
    return this.stored ? sent.then(this.stored) : sent;
  }

  /** Sends what the rings will take now, and answers whether that was all. */
  pump(): boolean {
    while (!this.idle && this.transfers[0].sending.next().done) {
      const { rows, resolve } = this.transfers.shift() as Transfer;
      this.queuedRows -= rows;
      this.idle = this.transfers.length === 0;
      resolve();
    }
    return this.idle;
  }

  sendBlocking(sending: Sending): void {
    for (this.doorbell.arm(); !sending.next().done; this.doorbell.arm()) this.doorbell.block();
  }

  watch(watcher: () => void): () => void {
    this.watchers.add(watcher);
    void this.listen();
    return () => void this.watchers.delete(watcher);
  }

  /** Resolves once no commit is part of the way across. */
  async flushed(): Promise<void> {
    if (this.idle) return;
    await new Promise<void>((resolve) => {
      const unwatch = this.watch(() => {
        if (!this.idle) return;
        unwatch();
        resolve();
      });
    });
  }

  private async listen(): Promise<void> {
    if (this.listening) return;
    this.listening = true;
    // Watchers must not run inside the write that added one.
    await Promise.resolve();
    for (;;) {
      this.doorbell.arm();
      this.pump();
      for (const watcher of this.watchers) watcher();
      if (this.idle && this.watchers.size === 0) break;
      await this.doorbell.wait();
    }
    this.listening = false;
  }

  *send({ parts, note }: Commit<LinkDestination>, mark: number): Sending {
    for (const [index, part] of parts.entries()) {
      const ends = index === parts.length - 1 && note === undefined ? ENDS_COMMIT : 0;
      const { writer } = part.topic;
      yield* part.rows
        ? writer.sendRows(part.rows, mark | ends)
        : writer.sendWatermark(part.watermark, mark | ends);
    }
    if (note) yield* this.destinations[0].writer.sendPostscript(JSON.stringify(note), mark | ENDS_COMMIT);
  }
}
