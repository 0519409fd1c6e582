// Every release must open what earlier ones stored. If this fails, mend the code: do not make the fixture again.
import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { brotliDecompressSync } from 'node:zlib';
import { beforeEach, expect, it } from '@jest/globals';
import { applicationBootstrap } from 'nestjs-ringside/connectors';
import { boot, collect, until } from './app.js';
import { rowsOf, useCluster } from './cluster.js';
import { describeRedis } from './redis-server.js';
import * as aged from './stored/aged-app.js';
import { LAST_SQL, LATER_SQL, SETTINGS, sources, SQL, WRITES } from './stored/app.js';
import { brief, lent, withViews } from './views.js';

/** Puts a fixture into Redis before each test, and gives the positions that were noted with it. */
function useFixture(rig, file) {
  const packed = readFileSync(new URL(`./stored/${file}`, import.meta.url));
  const { keys, positions } = JSON.parse(brotliDecompressSync(packed).toString());
  beforeEach(async () => {
    const { client } = rig.redis;
    await client.flushall();
    for (const [key, dump] of Object.entries<string>(keys))
      await client.restore(key, 0, Buffer.from(dump, 'hex'));
  });
  return positions;
}

const [DIRECTORY, CLICKS, THINGS] = ['{v1}', '{v1:clicks}', '{v1:things}'];
const shown = (row) => inspect({ ...row }, { depth: null });

describeRedis('data of format 1', () => {
  const rig = useCluster();
  const positions = useFixture(rig, 'v1.json.br');
  const open = (options = {}, before?) =>
    rig.replica({ sources, sql: SQL + LATER_SQL + LAST_SQL, cluster: SETTINGS, ...options }, {}, before);
  const entriesOf = async (tag, name = 'entries') =>
    (await rig.redis.client.xrange(`${tag}:${name}`, '-', '+')).map(([, fields]) =>
      Object.fromEntries(fields.flatMap((field, n) => (n % 2 ? [] : [[field, fields[n + 1]]]))),
    );

  it('has every kind of entry, and a dead letter', async () => {
    const kinds = new Set(
      [...(await entriesOf(CLICKS)), ...(await entriesOf(THINGS))].map(({ kind }) => kind),
    );
    expect([...kinds].sort().join()).toBe('commits,define,epoch,moved,results,seal,tick');
    const [letter] = await entriesOf(DIRECTORY, 'dead:audit');
    expect([letter.v, letter.topic, JSON.parse(letter.events)[0].row.id]).toEqual(['1', 'things', 1]);
  });

  it('gives the rows, and the further changes, of an app that never stopped', async () => {
    const embedded = await boot({ sources, sql: SQL, workers: 0 });
    for (const [n, sql] of [LATER_SQL, LAST_SQL, undefined].entries()) {
      await WRITES[n](embedded.ringside);
      if (sql) await embedded.ringside.execute(sql);
    }
    await embedded.ringside.settled();
    const replica = await open();
    const names = ['things', 'clicks', ...embedded.ringside.status().views.map(({ name }) => name)];
    const outcomes = [];
    for (const { ringside, subs } of [embedded, replica]) {
      const outcome = {};
      for (const name of names)
        outcome[name] = {
          rows: (await subs.snapshot(name)).rows.map(shown).sort(),
          changes: collect(subs, name),
        };
      await WRITES[3](ringside);
      await ringside.settled();
      for (const name of names)
        outcome[name].changes = outcome[name].changes.map(({ type, row }) => type + shown(row)).sort();
      outcomes.push(outcome);
    }
    expect(outcomes[1]).toEqual(outcomes[0]);
    expect(names.filter((name) => outcomes[1][name].changes.length === 0)).toEqual([]);
    expect(replica.logs).toEqual([]);
  });

  it('carries on from its positions, its group and its offset', async () => {
    const connector = lent(['clicks']);
    const { subs, logs } = await open({ connectors: [connector] });
    const [things, totals] = ['things', 'totals'].map((name) =>
      collect(subs, name, { from: { position: positions[name] } }),
    );
    const audited = collect(subs, 'things', { group: 'audit' });
    await until(() => things.length >= 3 && audited.length >= 3 && totals.length >= 5 && connector.context);
    expect(things.map((change) => brief(change).slice(0, 2))).toEqual(['+3', '+4', '-4']);
    expect(audited.map(({ position }) => position)).toEqual(things.map(({ position }) => position));
    expect(totals.map(({ row, metadata }) => [row.n, metadata.n + 1])).toEqual(
      [6, 7, 8, 9, 10].map((n) => [n, n]),
    );
    expect([connector.context.resumeFrom, logs]).toEqual(['offset 7', []]);
  });

  /** Rewrites the fields of a hash that hold `from`, and gives a check that they are left so. */
  async function rewrite(pattern, from, to) {
    const { client } = rig.redis;
    const written = [];
    for (const key of await client.keys(pattern))
      for (const [field, value] of Object.entries<Buffer>(await client.hgetallBuffer(key))) {
        const text = value.toString('latin1');
        if (text.startsWith(from)) written.push([key, field, Buffer.from(text.replace(from, to), 'latin1')]);
      }
    expect(written).not.toEqual([]);
    for (const write of written) await client.hset(...write);
    return async () => {
      for (const [key, field, value] of written) expect(await client.hgetBuffer(key, field)).toEqual(value);
    };
  }
  const CLONE = '\xff\x0fo"\x01vI\x02';

  it.each([
    ['a manifest', '*:state', CLONE, CLONE.replace('\x02', '\x04'), 'a manifest of format 2'],
    ['a checkpoint', '*:blob:*', CLONE, CLONE.replace('\x02', '\x04'), 'a checkpoint of format 2'],
    ['a clone by V8', '*:state', CLONE, CLONE.replace('\x0f', '\x7f'), 'a later Node'],
  ])('fails the boot on %s of a later format, and leaves it alone', async (_, pattern, from, to, reason) => {
    const isUntouched = await rewrite(pattern, from, to);
    const entries = await entriesOf(CLICKS);
    await expect(open()).rejects.toMatchObject({
      code: 'UNKNOWN_FORMAT',
      message: expect.stringContaining(reason),
    });
    await isUntouched();
    expect(await entriesOf(CLICKS)).toEqual(entries);
  });

  it.each([
    ['an entry', '2', 1],
    ['the header of commits', '1', 2],
  ])('fails the boot on %s of a later format', async (_, format, v) => {
    const { client } = rig.redis;
    const last = (await entriesOf(CLICKS)).at(-1);
    const id = await client.hincrby(`${CLICKS}:state`, 'head', 1);
    const header = JSON.stringify({ v, topics: [], commits: [] });
    await client.xadd(`${CLICKS}:entries`, `${id}-0`, ...Object.entries({ ...last, format, header }).flat());
    await expect(open()).rejects.toMatchObject({ code: 'UNKNOWN_FORMAT' });
    expect(await client.xlen(`${CLICKS}:entries`)).toBe(id);
  });

  it.each([
    ['has lost its fields', () => ({ format: '1' })],
    [
      'takes rows that it lacks',
      (last) => ({ ...last, header: '{"v":1,"topics":[],"commits":[{"parts":[{"topic":0,"rows":1}]}]}' }),
    ],
  ])('fails the boot on an entry that %s', async (_, damage) => {
    const { client } = rig.redis;
    const last = (await entriesOf(CLICKS)).at(-1);
    const id = await client.hincrby(`${CLICKS}:state`, 'head', 1);
    await client.xadd(`${CLICKS}:entries`, `${id}-0`, ...Object.entries(damage(last)).flat());
    await expect(open()).rejects.toMatchObject({
      code: 'UNKNOWN_FORMAT',
      message: expect.stringContaining('damaged'),
    });
  });

  it("neither uses nor replaces a group's position or an offset of a later format", async () => {
    const isUntouched = await rewrite('*:values', '{"v":1', '{"v":2');
    const connector = lent(['clicks']);
    const { app, subs, logs, ringside } = await open({ connectors: [connector] });
    const audited = collect(subs, 'things', { group: 'audit' });
    await WRITES[3](ringside);
    await until(() =>
      ['position', 'offset'].every((what) => logs.some((line) => line.includes(`${what} of format 2`))),
    );
    await app.close();
    await isUntouched();
    expect([audited, connector.context]).toEqual([[], undefined]);
  });
});

describeRedis('data of format 1 after deploys, trimming and a crash', () => {
  const rig = useCluster();
  const positions = useFixture(rig, 'v1-aged.json.br');
  const open = async (options = {}) =>
    withViews(
      await rig.replica({ sources: aged.sources, sql: aged.SQL, cluster: aged.SETTINGS, ...options }),
    );
  /** How many there have been. Each has the id 2. */
  const SALES = 13_001;

  it('has a trimmed stream, a cleared one, and the values and remarks that the other fixture lacks', async () => {
    const { client } = rig.redis;
    const [[first]] = await client.xrange('{aged:sales}:entries', '-', '+', 'COUNT', 1);
    expect([first === '1-0', await client.hget('{aged:stock}:state', 'cleared')]).toEqual([false, '1']);
    expect(await client.hkeys('{aged:sales}:values')).toContain('bootstrap stock');
    const entries = await Promise.all(
      ['sales', 'shelves'].map((name) => client.xrange(`{aged:${name}}:entries`, '-', '+')),
    );
    for (const remark of ['silent', 'loaded', 'replaced', 'written', 'message', 'readings'])
      expect(entries.join()).toContain(`"${remark}":`);
  });

  it('gives its rows and its views from a checkpoint, and runs no bootstrap again', async () => {
    const loads = [];
    const bootstrap = ['stock', 'shelves'].map((name) =>
      applicationBootstrap(name, () => (loads.push(name), [])),
    );
    const replica = await open({ sql: aged.SQL + aged.UNLISTED_SQL, bootstrap });
    await replica.push('sales', { id: 2 });
    await replica.push('stock', { id: 1, n: 100 });
    await replica.ringside.settled();
    const outcome = {};
    for (const name of ['stock', 'shelves', 'held', 'sold', 'large', 'low', 'net', 'unlisted'])
      outcome[name] = (await rowsOf(replica, name)).map((row) => Object.values(row).join()).join(' ');
    expect(outcome).toEqual({
      stock: '1,none,100 2,none,20 3,none,30 4,none,40 5,new,50',
      shelves: '1',
      held: '240',
      sold: `${SALES + 1}`,
      large: '10002',
      low: '2',
      net: `${240 - SALES - 1}`,
      unlisted: `${2 * (SALES + 1)}`,
    });
    const incomplete = replica.ringside.status().views.filter((view) => view.incomplete);
    expect([incomplete.map(({ name }) => name), loads, replica.logs]).toEqual([['large'], [], []]);
  });

  it('resumes from a position that it holds, resets one that is trimmed, and starts each group where it asked', async () => {
    const { subs, push } = await open();
    const events = ['update', 'reset', 'snapshot'];
    const [kept, trimmed] = [positions.kept, positions.trimmed].map((position) =>
      collect(subs, 'sold', { from: { position }, events }),
    );
    const groups = Object.keys(aged.STARTS).map((group) => collect(subs, 'shelves', { group }));
    await until(() => [groups[1], groups[3], kept, trimmed].every(({ length }) => length > 0));
    await push('shelves', { id: 2 });
    await until(() => groups.every((changes) => changes.at(-1)?.row.id === 2));
    expect([kept.map(brief), trimmed[0].type]).toEqual([[`~${SALES}`], 'reset']);
    // Only a snapshot has the rows of a bootstrap.
    expect(groups.map((changes) => changes.map(brief).join())).toEqual(['+2', '=1,+2', '+2', '=1,+2']);
  });
});
