import { Layout, type Schema } from '../../../data/src/index.js';
import type { Scheduler, Task } from '../../../delivery/src/index.js';
import {
  DataRingWriter,
  Doorbell,
  NotificationWriter,
  Slot,
  type DataRing,
} from '../../../ring/src/index.js';
import {
  allocateLink,
  ENDS_COMMIT,
  LinkWriter,
  mostEager,
  SILENT,
  type Dispatcher,
  type Link,
  type Sending,
  type WaitStrategy,
} from '../../../threads/src/index.js';
import { lanesRead, timeSourcesOf } from '../../../views/src/index.js';
import { Inlet } from '../inlet.js';
import type { Journal, Parcel } from './journal.js';
import { CLOCK, TAGGED, type OpenStation, type Passage, type Report } from './protocol.js';
import type { RingPool } from './ring-pool.js';
import type { StationPlan, WiredTopic, Wiring } from './runtime.js';
import type { ViewThread } from './view-thread.js';

interface Station extends StationPlan {
  readonly id: number;
  readonly worker: ViewThread;
}

interface Services {
  readonly scheduler: Scheduler;
  readonly dispatcher: Dispatcher;
  readonly pool: RingPool;
}

/** Enough that the app need not stop for a worker within one of its turns. */
const INPUT_ROWS = 65_536;
/** The dispatcher takes a quarter of a ring in one go, and that must not hold the event loop for long. */
const OUTPUT_ROWS = 16_384;

/** What no view reads stays behind: text costs more to send than all the rest of a row. */
function unusedLanes({ name, stored, keyed, width }: Schema, stations: readonly StationPlan[]): number[] {
  const specs = stations.flatMap(({ results }) => results.views.map(({ spec }) => spec));
  const read = new Set(
    specs.flatMap(({ plan, lanes }) =>
      lanesRead(plan, name).map((lane) => lanes?.[plan.inputs.indexOf(name)]?.[lane] ?? lane),
    ),
  );
  const time = stations[0].setup.sources.find((source) => source.name === name);
  if (time?.eventTime && specs.some(({ plan }) => timeSourcesOf(plan).includes(name)))
    read.add(time.shape.fields[time.eventTime.column].lane);
  return stored
    .filter(({ lane }) => !read.has(lane))
    .flatMap(({ lane, nullLane }) => (nullLane > 0 ? [lane, nullLane] : lane))
    .flatMap((lane) => (keyed ? [lane, lane + width] : lane));
}

/**
 * Joins a circuit to its worker threads. Each source has one data ring, which all of them read, and each thread has
 * one notification ring, which keeps the journal's order. Every view has a data ring back.
 */
export class RingWiring implements Wiring, Task {
  queued = false;
  private readonly writers = new Map<string, LinkWriter>();
  private readonly rings: DataRing[] = [];
  private readonly notifications: SharedArrayBuffer[] = [];
  private readonly doorbell = new Doorbell();
  private readonly disconnects: readonly (() => Promise<void>)[];
  private parcel: Parcel | undefined;
  private nextPart = 0;
  private sending: Sending | undefined;
  private asleep = false;
  private busy = false;
  private closed = false;

  constructor(
    private readonly journal: Journal,
    entries: readonly WiredTopic[],
    private readonly stations: readonly Station[],
    private readonly services: Services,
  ) {
    const topics = [
      { name: CLOCK, layout: new Layout(['uint8']), maxBytes: 1, unused: [] },
      ...entries.map(({ name, topic: { schema }, settings: { maxBytes } }) => {
        return { name, layout: schema.changes, maxBytes, unused: unusedLanes(schema, stations) };
      }),
    ];
    for (const { name, layout, maxBytes, unused } of topics) {
      const data = new DataRingWriter(this.ring(layout, name === CLOCK ? 1 : INPUT_ROWS, maxBytes));
      this.writers.set(name, new LinkWriter(data, new Layout(layout.lanes, unused), false));
    }
    const lanes = topics.map(({ name, layout, unused }) => ({ name, lanes: layout.lanes, unused }));
    this.disconnects = stations.map((station) => this.connect(station, lanes));
    this.wake();
  }

  wake(): void {
    const { added, taken, done } = this.journal;
    if (taken < added || this.parcel) this.services.scheduler.schedule(this);
    const busy = done < added && !this.closed;
    if (busy !== this.busy) for (const { worker } of this.stations) worker.hold(this, busy);
    this.busy = busy;
  }

  run(): void {
    if (this.closed) return;
    do {
      const sending = (this.sending ??= this.sendNext());
      if (!sending) return;
      if (!sending.next().done) {
        this.doorbell.arm();
        if (!sending.next().done) return this.sleep();
      }
      this.sending = undefined;
    } while (!this.services.scheduler.isOverdue());
    this.wake();
  }

  force(upTo: number): void {
    for (const { worker, id } of this.stations) worker.post({ type: 'force', station: id, upTo });
  }

  async close(): Promise<void> {
    this.closed = true;
    this.wake();
    await Promise.all(this.stations.map(({ worker, id }) => worker.ask({ type: 'close', station: id })));
    await Promise.all(this.disconnects.map((disconnect) => disconnect()));
    this.services.pool.giveBack(this.rings, this.notifications);
  }

  private ring(layout: Layout, capacity: number, maxBytes: number): DataRing {
    const ring = this.services.pool.takeData(layout, capacity, maxBytes);
    this.rings.push(ring);
    return ring;
  }

  private link(topics: Link['topics'], doorbell: Doorbell): Link {
    const notifications = this.services.pool.takeNotifications();
    this.notifications.push(notifications);
    return allocateLink(topics, doorbell.buffer, notifications);
  }

  /** Gives the function that undoes it, which also runs if the thread dies. */
  private connect(
    { id, worker, setup, results }: Station,
    topics: OpenStation['topics'],
  ): () => Promise<void> {
    const { dispatcher } = this.services;
    const { views } = results;
    const writers = [...this.writers.values()];
    const cursors = writers.map(({ data }) => ({ ring: data.ring, reader: data.join() }));
    const input = this.link(cursors, this.doorbell);
    const notifications = new NotificationWriter(input.notifications);
    writers.forEach(({ receivers }, n) => receivers.push({ notifications, slot: new Slot(input.slots, n) }));

    const rings = views.map(({ topic, settings }) => ({
      ring: this.ring(topic.schema.rows, OUTPUT_ROWS, settings.maxBytes),
      reader: 0,
    }));
    const output = this.link(rings, new Doorbell());
    const targets = views.map((view) => ({ topic: view, layout: view.topic.schema.rows }));
    const strategy = (): WaitStrategy => mostEager(views.map(({ waitStrategy }) => waitStrategy));
    const inlet = new Inlet(output, targets, dispatcher, strategy, (commit) => {
      if (commit.postscript === undefined) results.write(commit);
      else if (commit.parts.length > 0) results.write(commit, JSON.parse(commit.postscript) as Passage);
      else results.report(JSON.parse(commit.postscript) as Report);
    });
    const viewLanes = targets.map(({ layout }) => layout.lanes);
    const waitStrategy = mostEager(views.map(({ settings }) => settings.waitStrategy));
    worker.post({ type: 'open', station: id, ...setup, waitStrategy, input, topics, output, viewLanes });

    const undo = async (): Promise<void> => {
      worker.mourners.delete(mourn);
      writers.forEach((writer, n) => {
        writer.data.leave(cursors[n].reader);
        writer.receivers = writer.receivers.filter((receiver) => receiver.notifications !== notifications);
      });
      this.doorbell.ring();
      await dispatcher.caughtUp();
      inlet.close();
      results.abandon();
    };
    let undone: Promise<void> | undefined;
    const disconnect = (): Promise<void> => (undone ??= undo());
    const mourn = (): void => void disconnect();
    worker.mourners.add(mourn);
    return disconnect;
  }

  private sleep(): void {
    if (this.asleep) return;
    this.asleep = true;
    void this.doorbell.wait().then(() => {
      this.asleep = false;
      this.services.scheduler.schedule(this);
    });
  }

  /** A part at a time, so that a large commit does not hold the event loop. */
  private sendNext(): Sending | undefined {
    const parcel = (this.parcel ??= this.journal.take());
    if (!parcel) return undefined;
    const part = parcel.parts.at(this.nextPart++);
    const ends = this.nextPart >= parcel.parts.length + (parcel.tag ? 1 : 0);
    if (ends) {
      this.parcel = undefined;
      this.nextPart = 0;
    }
    const mark = (parcel.silent ? SILENT : 0) | (ends ? ENDS_COMMIT : 0);
    const writer = this.writers.get(part?.topic ?? CLOCK) as LinkWriter;
    if (!part) return writer.sendPostscript(TAGGED, mark);
    return part.rows
      ? writer.sendRows(part.rows, mark, part.timestamp)
      : writer.sendWatermark(part.watermark, mark);
  }
}
