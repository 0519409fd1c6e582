// Clients that stall, leave and resume at random, through the in-process face of a remote subscription.
import { setImmediate as nextTurn } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import fc from 'fast-check';
import { RemoteSubscriptions } from 'nestjs-ringside/gateway';
import { boot, range, until } from './app.js';
import { lines, order, orders } from './gateways.js';

const CLIENTS = [
  ['orders', {}],
  ['orders', {}],
  ['orders', { where: { tenant: 'a' }, columns: ['total'] }],
  ['orders', { where: { tenant: 'a' }, columns: ['total'] }],
  ['orders', { where: 'total % 2 = 0' }, { tenant: 'b' }],
  ['orders', { where: { tenant: 'b' } }, { total: { lt: 500 } }],
  ['orders', { where: { tenant: 'b' } }, { total: { lt: 500 } }],
  ['orders', {}, { tenant: 'a', total: { lt: 500 } }],
  ['ranked', {}, { tenant: { ne: 'a' } }],
  ['ranked', { where: { tenant: 'a' } }],
  ['ranked', { where: { tenant: 'a' } }],
  ['lines', {}],
  ['lines', { where: { tenant: 'a' } }],
  ['lines', { where: { tenant: 'a' } }],
];

class Client {
  rows = new Map();
  position = undefined;
  /** Of the rows that match, counted from 0. Not known after a reset. */
  nextLine = undefined;
  allowance = 0;
  problem = undefined;

  constructor(
    readonly streams,
    readonly topic,
    readonly grant,
    readonly where,
  ) {
    this.connect();
  }

  connect() {
    void this.events?.return();
    const events = (this.events = this.streams.subscribe(this.topic, this.grant, {
      where: this.where,
      position: this.position,
      ordered: true,
    }));
    void (async () => {
      for await (const event of events) {
        while (this.allowance <= 0 && this.events === events) await nextTurn();
        if (this.events !== events) return;
        this.allowance--;
        this.take(event);
      }
    })();
  }

  take({ type, key, row, position, missed, keys }) {
    this.position = position ?? this.position;
    if (type === 'reset') [this.rows, this.position, this.nextLine] = [new Map(), undefined, undefined];
    // Its position is still before the gap, which a resume would report again.
    if (type === 'lagged') this.gap = (this.gap ?? 0) + missed;
    if (type === 'order') this.rows = new Map(keys.map((each) => [each, this.rows.get(each)]));
    if (type === 'delete') this.rows.delete(key);
    else if (row && key !== undefined) this.rows.set(key, row);
    else if (row?.n >= 0) {
      const line = this.grant.where ? row.n / 2 : row.n;
      if (line !== (this.nextLine ?? line - (this.gap ?? 0)) + (this.gap ?? 0))
        this.problem ??= `Line ${line} came for ${this.nextLine}.`;
      [this.nextLine, this.gap] = [line + 1, 0];
    }
  }
}

const client = fc.nat(CLIENTS.length - 1);
const size = fc.constantFrom(1, 3, 40, 700, 1500);
const step = fc.oneof(
  {
    weight: 4,
    arbitrary: fc.record({
      kind: fc.constantFrom('push', 'note', 'delete', 'append', 'push', 'append', 'load'),
      size,
      from: fc.nat(2000),
    }),
  },
  { weight: 4, arbitrary: fc.record({ kind: fc.constant('read'), client, size }) },
  { weight: 1, arbitrary: fc.record({ kind: fc.constant('reconnect'), client }) },
  { weight: 3, arbitrary: fc.record({ kind: fc.constant('turn') }) },
);

it('leaves every client with the rows of its grant, and no line skipped without a word', async () => {
  const property = fc.asyncProperty(
    fc.constantFrom(100, 3000, 65_536),
    fc.array(step, { minLength: 30, maxLength: 80 }),
    async (capacity, steps) => {
      let context;
      const run = (given) =>
        new Promise((resolve) => (context = given).signal.addEventListener('abort', resolve));
      const connector = { sources: [orders, lines], run };
      const sql = 'CREATE VIEW ranked AS SELECT id, tenant FROM orders ORDER BY total DESC, id LIMIT 50';
      const { app, ringside, subs, logs } = await boot(
        { sources: [orders, lines], connectors: [connector], sql, capacity, workers: 0 },
        { providers: [RemoteSubscriptions] },
      );
      const clients = CLIENTS.map(
        ([topic, grant, where]) => new Client(app.get(RemoteSubscriptions), topic, grant, where),
      );
      const [table, stream] = [ringside.source(orders), ringside.source(lines)];
      let written = 0;
      const append = (count) =>
        stream.push(
          range(count, (written += count) - count).map((n) => ({ n, tenant: 'ab'[n % 2], text: '' })),
        );
      try {
        for (const [n, { kind, size, from, client }] of steps.entries()) {
          const ids = range(size ?? 0, from);
          if (kind === 'push')
            await table.push(ids.map((id) => order(id, 'ab'[((id + n) % 3) % 2], (id * 31 + n * 17) % 997)));
          if (kind === 'note')
            await table.push(
              (await subs.snapshot(orders)).rows.slice(0, size).map((row) => ({ ...row, note: `${n}` })),
            );
          if (kind === 'delete') await table.delete(ids.map((id) => ({ id })));
          if (kind === 'append') await append(size);
          if (kind === 'load' && size % 2)
            await context.load(
              orders,
              ids.map((id) => order(id, 'a', n)),
            );
          else if (kind === 'load') await context.load(lines, [{ n: -1, tenant: 'a', text: '' }]);
          if (kind === 'read') clients[client].allowance += size;
          if (kind === 'reconnect') Object.assign(clients[client], { gap: 0 }).connect();
          if (kind === 'turn') for (let turns = 0; turns < 3; turns++) await nextTurn();
        }
        await append(2);
        await ringside.settled();
        for (const each of clients) each.allowance = Infinity;
        for (const each of clients) {
          const { topic, grant, where } = each;
          if (topic === 'lines') {
            await until(() => each.nextLine === (grant.where ? Math.ceil(written / 2) : written));
            expect(each.problem).toBeUndefined();
            continue;
          }
          const { rows } = await subs.snapshot(topic, { where: grant.where });
          const wanted = new Set((await subs.snapshot(topic, { where })).rows.map(({ id }) => id));
          const granted = rows
            .filter((row) => wanted.has(row.id))
            .map((row) => (grant.columns ? { total: row.total } : row));
          const text = (list) =>
            (topic === 'ranked'
              ? list.map((row) => JSON.stringify(row))
              : list.map((row) => JSON.stringify(row)).sort()
            ).join();
          const expected = text(granted);
          await until(() => each.position && text([...each.rows.values()]) === expected);
        }
        expect(logs).toEqual([]);
      } finally {
        for (const each of clients) each.allowance = Infinity;
        await app.close();
      }
    },
  );
  await fc.assert(property, { numRuns: Number(process.env.RINGSIDE_SEEDS ?? 25), endOnFailure: true });
}, 600_000);
