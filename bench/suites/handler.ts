import { Injectable } from '@nestjs/common';
import { EventEmitter2, EventEmitterModule, OnEvent } from '@nestjs/event-emitter';
import { OnChange, Ringside, RingsideModule, workerSource, type Change } from 'nestjs-ringside';
import { pushTrades, withApp, workerFile } from '../app.js';
import { Tally, throughput } from '../measure.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { digest, trade, trades, tradesChecksum, type Trade } from '../trades.js';

const tally = new Tally();
const flow = { count: 8_000_000, tally, checksum: tradesChecksum };

@Injectable()
class Listener {
  @OnEvent('trade')
  onTrade(row: Trade): void {
    tally.add(digest(row));
  }
}

@Injectable()
class Handler {
  @OnChange(trades)
  onTrade({ row }: Change<Trade>): void {
    tally.add(digest(row));
  }
}

function emitter(): Promise<Sample> {
  return withApp({ imports: [EventEmitterModule.forRoot()], providers: [Listener] }, (app) => {
    const events = app.get(EventEmitter2);
    const send = async (count: number): Promise<void> => {
      for (let n = 0; n < count; n++) {
        events.emit('trade', trade(n));
        // @OnEvent makes a promise for each call, and they pile up unless microtasks get to run.
        if ((n & 1023) === 0) await Promise.resolve();
      }
    };
    return throughput({ ...flow, send });
  });
}

function ringside(fromWorker: boolean): Promise<Sample> {
  const connectors = fromWorker
    ? [workerSource(trades, { module: workerFile('trades'), data: 'tryPush' })]
    : [];
  return withApp(
    { imports: [RingsideModule.forRoot({ sources: [trades], connectors })], providers: [Handler] },
    (app) => {
      const root = app.get(Ringside);
      const send = (count: number): unknown =>
        fromWorker ? root.send(trades, count) : pushTrades(root.source(trades), count);
      return throughput({ ...flow, send });
    },
  );
}

export default {
  work: 'tryPush to @OnChange, no enhancers',
  unit: 'M changes/s',
  cases: { '@OnEvent': emitter, 'same thread': () => ringside(false), 'from a worker': () => ringside(true) },
  targets: [timesAsHigh('same thread', '@OnEvent', 1), timesAsHigh('from a worker', '@OnEvent', 2)],
} satisfies Suite;
