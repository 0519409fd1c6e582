// CHAOS_SECONDS=300 goes on with random faults for so long, after the fixed ones.
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { afterEach, beforeEach, expect, it } from '@jest/globals';
import { eventually, Fleet } from './fleet.js';
import { describeRedis, startRedis } from './redis-server.js';

const EXTRA = Number(process.env.CHAOS_SECONDS ?? 0) * 1000;
const LEASE = 1000;
const [TALLY, REVENUE, BILLING, COUNTER] = [
  'stream events',
  'stream orders',
  'group billing of events',
  'connector counter',
];
const LEASES = [TALLY, REVENUE, BILLING, COUNTER];
const CLEAN_EXIT = [0, null, ''];

const anyOf = (choices) => choices[randomInt(choices.length)];
const sorted = (rows) => rows.map((row) => JSON.stringify(Object.values(row).map(String))).sort();
const sum = (values) => values.reduce((total, value) => total + value, 0);

function groupBy(items, keyOf) {
  const groups = new Map();
  for (const item of items) if (!groups.get(keyOf(item))?.push(item)) groups.set(keyOf(item), [item]);
  return [...groups];
}

/** The keys of `[key, value]` pairs that come with more than one value. */
const ambiguous = (pairs) =>
  groupBy(pairs, ([key]) => key).filter(([, same]) => same.some(([, value]) => value !== same[0][1]));

describeRedis('replicas in processes of their own', () => {
  let redis, fleet;
  const fleetOf = (settings) => {
    const cluster = { url: redis.url, durable: true, leaseTimeout: LEASE, maxBytes: 256 * 1024 };
    return (fleet = new Fleet({ cluster, workers: 1, ...settings }));
  };
  beforeEach(async () => void (redis = await startRedis({ durable: true })));
  afterEach(async () => {
    await fleet.stop();
    await redis.stop();
  });

  /** Waits until every replica has had more writes acknowledged, and the group has had more. */
  async function progress() {
    const counts = () => [
      ...fleet.live.map((replica) => replica.notes('acknowledged').length),
      sum(fleet.live.map((replica) => replica.notes('billed').length)),
    ];
    const before = counts();
    await eventually(() => counts().forEach((count, n) => expect(count).toBeGreaterThan(before[n] + 20)));
  }

  const faults = {
    async kill(lease) {
      await fleet.end(await fleet.holderOf(lease), 'SIGKILL');
      await fleet.start();
    },
    async freeze(lease, meanwhile = () => undefined) {
      const frozen = await fleet.holderOf(lease);
      const others = fleet.live.filter((replica) => replica !== frozen);
      frozen.signal('SIGSTOP');
      await Promise.all([sleep(LEASE * 1.2), fleet.holderOf(lease, others)]);
      await meanwhile();
      frozen.signal('SIGCONT');
    },
    async roll() {
      for (const old of [...fleet.live]) {
        const [exit] = await Promise.all([fleet.end(old, 'SIGTERM'), fleet.start()]);
        expect(exit).toEqual(CLEAN_EXIT);
      }
    },
    async restartRedis(_?, away = 0) {
      await redis.kill();
      await sleep(away);
      await redis.start();
    },
  };

  const randomFaults = {
    ...faults,
    restartRedis: () => faults.restartRedis(undefined, randomInt(2 * LEASE)),
    freezeLong: (lease) => faults.freeze(lease, () => sleep(3 * LEASE)),
    freezeOverRestart: (lease) => faults.freeze(lease, faults.restartRedis),
    async freezeRedis() {
      redis.signal('SIGSTOP');
      await sleep(randomInt(3 * LEASE));
      redis.signal('SIGCONT');
    },
    cutConnections: () => redis.client.call('CLIENT', 'KILL', 'TYPE', anyOf(['normal', 'pubsub'])),
    async killAll() {
      await Promise.all(fleet.live.map((replica) => fleet.end(replica, 'SIGKILL')));
      await Promise.all([fleet.start(), fleet.start(), fleet.start()]);
    },
  };

  async function expectViewsToBeFresh(replica) {
    const rows = (topic) => replica.ask('rows', topic);
    const billed = [...new Set(fleet.notes('billed').map(([, , write]) => write))].map((write) =>
      write.split('/'),
    );
    const [orders, regions] = [await rows('orders'), await rows('regions')];
    const totalOf = (some) => sum(some.map(({ total }) => total));
    const fresh = {
      tally: groupBy(billed, ([writer]) => writer).map(([writer, own]) => [
        writer,
        own.length,
        sum(own.map(([, n]) => Number(n))),
      ]),
      revenue: groupBy(orders, ({ region }) => region).map(([region, own]) => [
        region,
        own.length,
        totalOf(own),
      ]),
      assigned: orders.flatMap(({ id, region }) =>
        regions.filter((each) => each.region === region).map(({ boss }) => [id, boss]),
      ),
      overall: [[orders.length, totalOf(orders)]],
    };
    for (const [view, expected] of Object.entries(fresh))
      expect({ [view]: sorted(await rows(view)) }).toEqual({ [view]: sorted(expected) });

    // An order is as its last acknowledged write left it, or as a later one whose fate is unknown.
    for (const [id, writes] of groupBy(fleet.notes('ordering', 'ordered'), ([, id]) => id)) {
      const last = writes.findLastIndex(([kind]) => kind === 'ordered');
      const possible = [
        ...(last < 0 ? [null] : []),
        ...writes.slice(Math.max(0, last)).map(([, , total]) => total),
      ];
      expect(possible).toContain(orders.find((order) => order.id === id)?.total ?? null);
    }
    const [fed] = await rows('fed');
    expect(fed.count).toBeGreaterThan(0);
    expect(fed.count).toBe(fed.last);
  }

  function expectOneOrder() {
    const seen = fleet.notes('seen');
    expect(ambiguous(seen.map(([, , , position, ...change]) => [position, JSON.stringify(change)]))).toEqual(
      [],
    );
    expect(seen.filter(([, topic, sequence, , , row]) => topic === 'feed' && row.n !== sequence)).toEqual([]);
    for (const replica of fleet.all) {
      for (const [, notes] of groupBy(replica.notes('seen', 'told'), ([, topic]) => topic)) {
        const sequences = notes.map(([, , sequence]) => sequence);
        const isUntoldGap = (sequence, n) =>
          sequence && sequences[n - 1] && sequence !== sequences[n - 1] + 1;
        expect(notes.filter(([, , sequence], n) => isUntoldGap(sequence, n))).toEqual([]);
        expect(sequences.filter(Boolean).filter((sequence, n, all) => sequence <= all[n - 1])).toEqual([]);
      }
    }
  }

  it(
    'lose and repeat no write through kills, freezes, a rolling restart and a restart of Redis',
    async () => {
      fleetOf({ isWriting: true });
      await Promise.all([fleet.start(), fleet.start(), fleet.start()]);
      const history = [];
      const suffer = async (fault, lease?, kinds = faults) => {
        history.push(`${fault} ${lease ?? ''}`);
        await kinds[fault](lease);
        if (kinds === faults || randomInt(2)) await progress();
      };
      try {
        await progress();
        await suffer('kill', REVENUE);
        await suffer('kill', BILLING);
        await suffer('freeze', COUNTER);
        await suffer('roll');
        await suffer('restartRedis');
        await suffer('freeze', TALLY);
        for (const end = Date.now() + EXTRA; Date.now() < end;)
          await suffer(anyOf(Object.keys(randomFaults)), anyOf(LEASES), randomFaults);

        await Promise.all(fleet.live.map((replica) => replica.ask('rest')));
        await Promise.all(fleet.live.map((replica) => replica.ask('settle')));
        await eventually(() => {
          const billed = new Set(fleet.notes('billed').map(([, , write]) => write));
          expect(fleet.notes('acknowledged').filter(([, write]) => !billed.has(write))).toEqual([]);
        });
        for (const replica of fleet.live) {
          await eventually(() => expectViewsToBeFresh(replica));
          await eventually(async () => expect(await replica.ask('status')).toMatchObject({ healthy: true }));
        }
        const deliveries = fleet.notes('billed');
        expect(ambiguous(deliveries.map(([, position, write]) => [write, position]))).toEqual([]);
        expect(ambiguous(deliveries.map(([, position, write]) => [position, write]))).toEqual([]);
        expectOneOrder();
        const [state] = await redis.client.keys('*events*:state');
        expect(Number(await redis.client.hget(state, 'trimmed'))).toBeGreaterThan(0);
        const exits = await Promise.all(fleet.live.map((replica) => fleet.end(replica, 'SIGTERM')));
        expect(exits).toEqual([CLEAN_EXIT, CLEAN_EXIT, CLEAN_EXIT]);
      } catch (error) {
        const logs = fleet.all.slice(-6).flatMap((replica) =>
          replica
            .notes('logged', 'refused')
            .slice(-15)
            .map(([, line]) => `${replica.name}: ${line}`),
        );
        const states = await Promise.all(
          fleet.live.map((replica) => replica.ask('status').then(JSON.stringify, String)),
        );
        console.error([...history, ...logs, ...states].join('\n'));
        throw error;
      }
    },
    180_000 + EXTRA,
  );

  it('tell a group of an invoice that fell overdue while all of them were down', async () => {
    // A machine that is too slow to end the replica before the deadline tries again, with a later one.
    for (let lead = 700; ; lead *= 3) {
      const first = await fleetOf({ isWriting: false }).start();
      const due = Date.now() + lead;
      const invoice = (id, at = due) => ({ id, placed_at: at - 15 * 60_000 });
      await first.ask('push', 'invoices', [invoice(1), invoice(2), invoice(3, due + 600_000)]);
      await first.ask('push', 'payments', { invoice: 2 });
      await fleet.end(first, 'SIGKILL');
      if (Date.now() < due) {
        await sleep(due - Date.now());
        break;
      }
      await fleet.stop();
      await redis.client.flushall();
    }
    expect(fleet.notes('reminded')).toEqual([]);
    const next = await fleet.start();
    await eventually(() => expect(next.notes('reminded')).toEqual([['reminded', 'insert', 1]]));
    expect(await next.ask('rows', 'unpaid')).toEqual([{ id: 1 }]);
    // Nothing keeps it alive, either, when there is no Redis to take leave of.
    await redis.kill();
    expect(await fleet.end(next, 'SIGTERM')).toEqual(CLEAN_EXIT);
  });
});
