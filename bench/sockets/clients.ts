// The second process of the `sockets` benchmark. Every client parses every message, and adds up every change.
import { connect } from 'nestjs-ringside/client';
import { WebSocket } from 'ws';
import type { Order, Protocol, Quote, quotes } from './quotes.js';

const [port, protocol] = process.argv.slice(2) as [string, Protocol];
const url = `ws://127.0.0.1:${port}`;
const AT_ONCE = 100;

interface Message {
  readonly event: string;
  readonly data: Quote & { readonly type: string; readonly changes: unknown[] };
}

const counts: number[] = [];
let checksum = 0;
let goal = Infinity;
let short = 0;

function add(client: number, changes: number, sum: number): void {
  checksum += sum;
  const wasShort = counts[client] < goal;
  counts[client] += changes;
  if (wasShort && counts[client] >= goal && --short === 0) process.send?.(checksum);
}

function sumOf(changes: readonly unknown[]): number {
  let sum = 0;
  if (protocol === 'arrays') for (const change of changes as number[][]) sum += change[3] + change[4];
  else for (const { row } of changes as { row: Quote }[]) sum += row.price + row.qty;
  return sum;
}

function join(client: number, ready: () => void): void {
  if (protocol === 'client') {
    connect(url).stream<typeof quotes>('quotes', (message) => {
      if (message.type === 'ready') ready();
      else if (message.type === 'changes') add(client, message.changes.length, sumOf(message.changes));
    });
    return;
  }
  const socket = new WebSocket(url);
  const data = { v: 1, id: 1, topic: 'quotes', format: protocol };
  socket.on('open', () =>
    socket.send(JSON.stringify({ event: protocol === 'stock' ? 'quotes' : 'ringside:subscribe', data })),
  );
  socket.on('message', (bytes: Buffer) => {
    const { event, data } = JSON.parse(bytes.toString()) as Message;
    if (event === 'quote') add(client, 1, data.price + data.qty);
    else if (event === 'ready' || data.type === 'ready') ready();
    else if (data.type === 'changes') add(client, data.changes.length, sumOf(data.changes));
  });
}

async function obey(order: Order): Promise<void> {
  if ('await' in order) {
    goal = order.await;
    short = counts.filter((count) => count < goal).length;
    if (short === 0) process.send?.(checksum);
    return;
  }
  for (let n = 0; n < order.connect; n += AT_ONCE)
    await Promise.all(
      Array.from({ length: AT_ONCE }, () => new Promise<void>((ready) => join(counts.push(0) - 1, ready))),
    );
  process.send?.(0);
}

process.on('message', (order: Order) => void obey(order));
process.on('disconnect', () => process.exit());
