import { inspect } from 'node:util';
import { afterAll, beforeAll, beforeEach, expect, it } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
import { applicationBootstrap } from 'nestjs-ringside/connectors';
import { redisSource } from 'nestjs-ringside/redis';
import { collect, create, ns, range, until } from './app.js';
import { describeRedis, startRedis } from './redis-server.js';

const PASSWORD = 'hunter2-hunter2';
const ticks = defineSource('ticks', { columns: { n: 'int' } });
const items = defineSource('items', { columns: { id: 'bigint', n: 'int' }, key: ['id'] });

describeRedis('redisSource', () => {
  let redis, url, key;
  let tests = 0;
  beforeAll(async () => {
    redis = await startRedis({ args: ['--requirepass', PASSWORD] });
    url = redis.url.replace('//', `//:${PASSWORD}@`);
  });
  beforeEach(() => void (key = `stream ${++tests}`));
  afterAll(() => redis.stop());

  const add = (...fields) => redis.client.xadd(key, '*', ...fields);
  async function read(source, options = {}, module = {}) {
    const connector = redisSource(source, { url, key, restart: { backoff: 10, maxBackoff: 20 }, ...options });
    const made = await create({ sources: [source], connectors: [connector], ...module });
    const events = collect(made.subs, source);
    await made.app.init();
    const got = (count) => until(() => events.length >= count).then(() => events);
    const says = (text) => until(() => made.logs.join().includes(text));
    return { ...made, got, says };
  }

  it('reads each field as the type of its column, and names one that is no column once', async () => {
    const columns = { big: 'bigint', x: 'double', sum: 'numeric(6,2)', ok: 'boolean', at: 'timestamp' };
    const more = { raw: 'bytes', doc: 'json', note: 'text?', none: 'int?', entry: 'text' };
    const all = defineSource('all', { columns: { ...columns, ...more } });
    const fields = ['big', '9223372036854775807', 'sum', '1.5', 'OK', 'Yes', 'doc', '{"a":[1]}', 'none', ''];
    const raw = ['raw', Buffer.of(0, 255), 'extra', 1];
    const entry = await add(...fields, ...raw, 'x', '-1e3', 'at', '2026-01-31T14:30:00Z', 'note', '');
    await add(...fields, ...raw, 'x', 'inf', 'at', '1769869800000');
    const { got, logs } = await read(all, { columns: { ok: 'OK' }, idColumn: 'entry' });
    const [first, second] = (await got(2)).map(({ row }) => ({ ...row, raw: [...row.raw] }));
    const at = Date.UTC(2026, 0, 31, 14, 30);
    const same = {
      big: 2n ** 63n - 1n,
      sum: '1.50',
      ok: true,
      at,
      raw: [0, 255],
      doc: { a: [1] },
      none: null,
    };
    expect(first).toEqual({ ...same, x: -1000, note: '', entry });
    expect(second).toMatchObject({ ...same, x: Infinity, note: null });
    expect(logs).toEqual([expect.stringContaining('Field "extra" is no column')]);
  });

  it('reads rows from a field of JSON, with every digit, and deletes by key', async () => {
    const { got } = await read(items, { json: 'body', deleteWhen: { op: 'delete' } });
    await add('body', '{"id":9007199254740993,"n":1}', 'op', 'put');
    await got(1);
    await add('body', '{"id":9007199254740993,"n":"stale"}', 'op', 'delete');
    const row = { id: 9007199254740993n, n: 1 };
    expect(await got(2)).toMatchObject(['insert', 'delete'].map((type) => ({ type, row })));
  });

  it('stops at a bad entry, names it, and goes on once it is deleted', async () => {
    const [, bad] = [await add('n', 1), await add('n', '0x10'), await add('n', 3)];
    const { got, says } = await read(ticks);
    await says(`Entry ${bad} of stream "${key}" does not fit source "ticks". Column "n": expected a whole`);
    expect(ns(await got(1))).toEqual([1]);
    await redis.client.xdel(key, bad);
    expect(ns(await got(2))).toEqual([1, 3]);
  });

  it('skips each bad entry with its cause, if it is told to', async () => {
    const timed = defineSource('timed', { columns: { n: 'int', at: 'timestamp?', note: 'text?' } });
    const bad = [
      [['n', ''], 'expected a whole number'],
      [['note', 'a'], 'missing'],
      [['n', 1, 'n', 2], 'field "n" twice'],
      [['n', 1, 'm', 2], 'Field "m" is no column'],
      [['n', 1, 'at', 1769869800], 'Set option "epoch"'],
      [['n', 1, 'note', Buffer.of(255)], 'not UTF-8'],
    ];
    const expected = [];
    for (const [n, [fields, cause]] of bad.entries()) {
      expected.push(expect.stringMatching(`Entry ${await add(...fields)} .* is skipped.*${cause}`));
      await add('n', n);
    }
    const { got, logs } = await read(timed, { onBadEntry: 'skip', unknownFields: 'refuse' });
    expect(ns(await got(6))).toEqual(range(6));
    expect(logs).toEqual(expected);
  });

  it('writes each entry once across lost connections, and warns of nothing that was trimmed after it was read', async () => {
    const { got, logs } = await read(ticks);
    for (const round of range(3)) {
      await Promise.all(range(700, round * 700).map((n) => add('n', n)));
      await redis.client.client('KILL', 'TYPE', 'normal');
      await got(700 * (round + 1));
      await redis.client.xtrim(key, 'MAXLEN', round);
    }
    expect(ns(await got(2100))).toEqual(range(2100));
    expect(logs.join()).not.toMatch(/trimmed|created/);
  });

  it('says how many entries were trimmed unread, and when the stream is a new one', async () => {
    await redis.client.xadd(key, '5-0', 'n', 0);
    const { got, says } = await read(ticks);
    await got(1);
    const burst = redis.client.multi();
    for (const n of range(5, 1)) burst.xadd(key, 'MAXLEN', 2, '*', 'n', n);
    await burst.exec();
    await says('had 3 entries trimmed away or deleted unread, after 5-0');
    await got(3);
    await redis.client.multi().del(key).xadd(key, '1-0', 'n', 6).exec();
    await says('has been deleted and created again');
    expect(ns(await got(4))).toEqual([0, 4, 5, 6]);
  });

  it('starts after an id, or now and before a bootstrap provider reads', async () => {
    const after = await add('id', 1, 'n', 1);
    await add('id', 2, 'n', 2);
    expect(ns(await (await read(items, { from: { after } })).got(1))).toEqual([2]);
    const provider = applicationBootstrap(items, () => add('id', 3, 'n', 3).then(() => []));
    expect(ns(await (await read(items, { from: 'now' }, { bootstrap: [provider] })).got(1))).toEqual([3]);
  });

  it('names a wrong password, key or option, and shows no password', async () => {
    const refused = await read(ticks, { url: url.replace(PASSWORD, 'hunter2-wrong'), restart: false });
    await refused.says('WRONGPASS');
    expect(inspect([refused.logs, refused.ringside.status()], { depth: 9 })).not.toContain('hunter2');
    await redis.client.set(key, 'text');
    await (await read(ticks)).says('WRONGTYPE');
    await (await read(ticks, { deleteWhen: { op: 'x' } })).says('needs a source with a key');
    await (await read(ticks, { columns: { m: 'n' } })).says('names "m", which is no column');
    expect(() => redisSource(ticks, url)).toThrow(
      /^redisSource\(\) takes its source, and then \{ url, key \}\.$/,
    );
    expect(() => redisSource(ticks, { url })).toThrow('"key" is missing');
    expect(() => redisSource(ticks, { key })).toThrow('no default address');
    expect(() => redisSource(ticks, { url, key, from: { after: '$' } })).toThrow('an entry id');
  });
});
