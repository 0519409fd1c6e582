import type { MessagePort } from 'node:worker_threads';
import { Layout, ownRows, type Commit, type Rows } from '../../../data/src/index.js';
import { DataRingWriter, Doorbell, NotificationWriter, Slot } from '../../../ring/src/index.js';
import {
  Dispatcher,
  ENDS_COMMIT,
  LinkReader,
  LinkWriter,
  SILENT,
  type Sending,
} from '../../../threads/src/index.js';
import type { OpenStation, Passage, Report, ToViewWorker, ViewWorkerSetup } from '../views/protocol.js';
import type { StationOutlet, Stepper } from '../views/stepper.js';
import { ViewHost } from '../views/view-host.js';

/** A station's two links. It frees the input ring even while it waits for credit, since other threads read that too. */
class Station implements StationOutlet {
  readonly stepper: Stepper;
  readonly reader: LinkReader<string>;
  private readonly layouts: ReadonlyMap<string, Layout>;
  private readonly writers: readonly LinkWriter[];
  private readonly doorbell: Doorbell;
  private waitsForCredit = false;

  constructor(setup: OpenStation, host: ViewHost) {
    const { input, output } = setup;
    const notifications = new NotificationWriter(output.notifications);
    this.doorbell = new Doorbell(output.doorbell);
    this.writers = output.topics.map(({ ring }, id) => {
      const writer = new LinkWriter(new DataRingWriter(ring), new Layout(setup.viewLanes[id]), false);
      writer.data.join();
      writer.receivers.push({ notifications, slot: new Slot(output.slots, id) });
      return writer;
    });
    this.stepper = host.open(setup, this);
    this.layouts = new Map(setup.topics.map(({ name, lanes, unused }) => [name, new Layout(lanes, unused)]));
    const topics = Array.from(this.layouts, ([topic, layout]) => ({ topic, layout }));
    this.reader = new LinkReader(input, topics, (parcel) => {
      this.stepper.offer(parcel);
      this.run();
      this.stepper.replaceLast(this.own);
    });
  }

  hasRoom(view: number): boolean {
    return this.writers[view].receivers[0].slot.hasCredit();
  }

  write({ parts, silent }: Commit<number>, passage: Passage | undefined): void {
    parts.forEach(({ topic, rows }, n) => {
      const mark = (silent ? SILENT : 0) | (n === parts.length - 1 && !passage ? ENDS_COMMIT : 0);
      this.send(this.writers[topic].sendRows(rows as Rows, mark));
    });
    if (passage) this.send(this.writers[0].sendPostscript(JSON.stringify(passage), ENDS_COMMIT));
  }

  report(report: Report): void {
    this.send(this.writers[0].sendPostscript(JSON.stringify(report), ENDS_COMMIT));
  }

  run(): void {
    this.stepper.run();
    if (!this.stepper.idle && !this.waitsForCredit) void this.awaitCredit();
  }

  private async awaitCredit(): Promise<void> {
    const { stepper, doorbell } = this;
    this.waitsForCredit = true;
    // It must not step inside the call that still lends it a parcel.
    await Promise.resolve();
    while (!stepper.idle) {
      doorbell.arm();
      if (stepper.blocked) await doorbell.wait();
      stepper.run();
      stepper.report();
    }
    this.waitsForCredit = false;
  }

  private readonly own = ({ parts, silent, postscript }: Commit<string>): Commit<string> => ({
    silent,
    postscript,
    parts: parts.map((part) =>
      part.rows ? { ...part, rows: ownRows(this.layouts.get(part.topic) as Layout, part.rows) } : part,
    ),
  });

  /** The app frees the ring whatever its subscribers do, so this never blocks for long. */
  private send(sending: Sending): void {
    if (sending.next().done) return;
    for (this.doorbell.arm(); !sending.next().done; this.doorbell.arm()) this.doorbell.block();
  }
}

/** Runs the views that the app gives this thread, until the app ends it. */
export function runViews(setup: ViewWorkerSetup, port: MessagePort): void {
  const host = new ViewHost();
  const stations = new Map<number, Station>();
  const dispatcher = new Dispatcher(setup.dispatcher, () => {
    for (const { stepper } of stations.values()) stepper.report();
    return false;
  });
  port.on('message', (message: ToViewWorker) => {
    switch (message.type) {
      case 'open': {
        const station = new Station(message, host);
        const { waitStrategy } = message;
        stations.set(message.station, station);
        return dispatcher.attach(station.reader, () => waitStrategy);
      }
      case 'force': {
        const station = stations.get(message.station);
        if (!station) return;
        station.stepper.forcedTo = Math.max(station.stepper.forcedTo, message.upTo);
        station.run();
        return station.stepper.report();
      }
      case 'close':
        dispatcher.detach((stations.get(message.station) as Station).reader);
        stations.delete(message.station);
        return port.postMessage([]);
      case 'save': {
        const states = host.save(message.views);
        // Copying them would hold the app's event loop.
        return port.postMessage(
          states,
          states.map(({ buffer }) => buffer as ArrayBuffer),
        );
      }
      case 'forget':
        return host.forget(message.views);
    }
  });
}
