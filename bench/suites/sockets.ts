import { fork } from 'node:child_process';
import { once } from 'node:events';
import type { Server } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setImmediate as nextTurn, setTimeout as sleep } from 'node:timers/promises';
import type { INestApplication, ModuleMetadata } from '@nestjs/common';
import { NestFactory } from '@nestjs/core';
import { WsAdapter } from '@nestjs/platform-ws';
import { SubscribeMessage, WebSocketGateway, type WsResponse } from '@nestjs/websockets';
import { Ringside, RingsideModule } from 'nestjs-ringside';
import { RingsideGateway, type Grant } from 'nestjs-ringside/gateway';
import { startWith, Subject, type Observable } from 'rxjs';
import { moduleOf } from '../app.js';
import { timed } from '../measure.js';
import {
  KEYS,
  quote,
  quotes,
  quotesChecksum,
  type Order,
  type Protocol,
  type Quote,
} from '../sockets/quotes.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';

const CLIENTS = 1000;
const CROWD = 10_000;

const published = new Subject<WsResponse<Quote | null>>();

@WebSocketGateway()
class StockGateway {
  @SubscribeMessage('quotes')
  quotes(): Observable<WsResponse<Quote | null>> {
    return published.pipe(startWith({ event: 'ready', data: null }));
  }
}

@WebSocketGateway()
class LiveGateway extends RingsideGateway {
  authorize(): Grant {
    return {};
  }
}

interface Side {
  readonly protocol: Protocol;
  readonly metadata: () => ModuleMetadata;
  readonly writer: (app: INestApplication) => (row: Quote) => unknown;
  /** The changes that the slowest client may have yet to confirm. */
  readonly window: number;
}

const stock: Side = {
  protocol: 'stock',
  metadata: () => ({ providers: [StockGateway] }),
  writer: () => (data) => published.next({ event: 'quote', data }),
  window: KEYS,
};

function ringside(protocol: Protocol, window: number): Side {
  return {
    protocol,
    metadata: () => ({ imports: [RingsideModule.forRoot({ sources: [quotes] })], providers: [LiveGateway] }),
    writer(app) {
      const source = app.get(Ringside).source(quotes);
      return (row) => source.tryPush(row);
    },
    window,
  };
}

type Ask = (order: Order) => Promise<number>;

async function withClients<T>(side: Side, use: (app: INestApplication, ask: Ask) => Promise<T>): Promise<T> {
  const app = await NestFactory.create(moduleOf(side.metadata()), { logger: ['error'] });
  await app.useWebSocketAdapter(new WsAdapter(app)).listen(0, '127.0.0.1');
  const { port } = (app.getHttpServer() as Server).address() as AddressInfo;
  const clients = fork(new URL('../sockets/clients.js', import.meta.url), [String(port), side.protocol]);
  const ask: Ask = async (order) => (clients.send(order), ((await once(clients, 'message')) as [number])[0]);
  try {
    return await use(app, ask);
  } finally {
    clients.kill();
    await once(clients, 'exit');
    await app.close();
  }
}

/**
 * Each change is a commit of its own. The writer keeps two windows in flight, so that neither side's queues grow and no
 * change is conflated. It gives the event loop back after each millisecond.
 */
function delivery(side: Side, windows: number): Promise<Sample> {
  return withClients(side, async (app, ask) => {
    const write = side.writer(app);
    await ask({ connect: CLIENTS });
    let written = 0;
    const writeWindow = async (): Promise<void> => {
      let due = performance.now() + 1;
      for (const end = written + side.window; written < end;) {
        write(quote(written++));
        if (performance.now() > due) due = await nextTurn().then(() => performance.now() + 1);
      }
    };
    const pass = async (count: number): Promise<void> => {
      await writeWindow();
      for (let n = 1; n < count; n++) await Promise.all([ask({ await: written }), writeWindow()]);
      const checksum = await ask({ await: written });
      if (checksum !== quotesChecksum(written) * CLIENTS)
        throw new Error(`The checksum ${checksum} is wrong.`);
    };
    await pass(Math.ceil(windows / 3));
    const { seconds, loopP99Ms } = await timed(() => pass(windows));
    return { value: (windows * side.window * CLIENTS) / seconds / 1e6, loopP99Ms };
  });
}

async function memory(): Promise<NodeJS.MemoryUsage> {
  for (let n = 0; n < 3; n++) await sleep(100).then(() => globalThis.gc?.());
  return process.memoryUsage();
}

/** What the server holds for each subscribed client, after all have had a change to each key. */
function crowd(side: Side): Promise<Sample> {
  return withClients(side, async (app, ask) => {
    const write = side.writer(app);
    await ask({ connect: KEYS });
    const before = await memory();
    await ask({ connect: CROWD - KEYS });
    const changes = side.protocol === 'stock' ? KEYS / 10 : KEYS * 2;
    const { seconds, loopP99Ms } = await timed(async () => {
      for (let n = 0; n < changes; n++) write(quote(n));
      await ask({ await: changes });
    });
    const after = await memory();
    const each = (part: 'heapUsed' | 'rss'): number => (after[part] - before[part]) / (CROWD - KEYS);
    return {
      value: (changes * CROWD) / seconds / 1e6,
      heapBytesEach: each('heapUsed'),
      rssBytesEach: each('rss'),
      loopP99Ms,
    };
  });
}

export default {
  work: '100 keys changing, to 1,000 WebSocket clients in a second process',
  unit: 'M changes delivered/s',
  cases: {
    'stock gateway': () => delivery(stock, 6),
    ringside: () => delivery(ringside('arrays', KEYS), 90),
    'ringside, rows as objects': () => delivery(ringside('objects', KEYS), 60),
    'ringside, through its client': () => delivery(ringside('client', KEYS), 60),
    'ringside, 10 in flight': () => delivery(ringside('arrays', 5), 150),
    'stock, 10,000 clients': () => crowd(stock),
    'ringside, 10,000 clients': () => crowd(ringside('arrays', KEYS)),
  },
  targets: [
    timesAsHigh('ringside', 'stock gateway', 10),
    timesAsHigh('ringside, through its client', 'stock gateway', 10),
  ],
} satisfies Suite;
