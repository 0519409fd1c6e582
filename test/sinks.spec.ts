import { setTimeout as sleep } from 'node:timers/promises';
import { expect, it } from '@jest/globals';
import { Table, tableFromIPC, tableToIPC } from 'apache-arrow';
import { range, until } from './app.js';
import { bootSql } from './views.js';

const SQL = `
  CREATE SOURCE s (n INT NOT NULL, name TEXT);
  CREATE VIEW evens AS SELECT n, name FROM s WHERE n % 2 = 0;
  CREATE VIEW counts AS SELECT name, count(*) FROM s GROUP BY name ORDER BY name DESC;
  CREATE SINK stream FROM evens WITH (buffer_size = 64, max_subscribers = 3);
  CREATE SINK keyed FROM counts;`;
const start = (options = {}) => bootSql(SQL, { workers: 1, ...options });
const rowsOf = (batch) => batch.toArray().map((row) => Object.values(row.toJSON()));
const thrown = (code, text = '') => expect.objectContaining({ code, message: expect.stringContaining(text) });

it('describes itself, and turns broadcast with a second reader', async () => {
  const { ringside } = await start();
  const sink = ringside.sink('stream');
  const state = () => [sink.mode, sink.subscriberCount];
  expect([sink.name, sink.sourceView, sink.schema.fields.map(String), state()]).toEqual([
    'stream',
    'evens',
    ['n: Int32', 'name: Utf8'],
    ['spsc', 0],
  ]);
  sink.subscribe();
  const second = ringside.sink('stream').subscribe();
  expect(state()).toEqual(['broadcast', 2]);
  second.cancel();
  expect(state()).toEqual(['spsc', 1]);
});

it('gives each of its readers every row as Arrow, and makes the source wait for the slowest', async () => {
  const { ringside, push, app } = await start({ capacity: 128 });
  const sink = ringside.sink('stream');
  let [written, furthestAhead] = [0, 0];
  const read = async (pause) => {
    const batches = [];
    for await (const batch of sink.subscribe()) {
      batches.push(batch);
      furthestAhead = Math.max(furthestAhead, written - batch.get(batch.numRows - 1).n);
      if (pause) await sleep(pause);
    }
    return rowsOf(tableFromIPC(tableToIPC(new Table(sink.schema, batches))));
  };
  const readers = [read(0), read(1)];
  for (; written < 5000; written++) await push('s', { n: written, name: written % 4 ? `é${written}` : null });
  await app.close();
  const expected = range(2500).map((n) => [n * 2, n % 2 ? `é${n * 2}` : null]);
  expect([await Promise.all(readers), furthestAhead < 1000]).toEqual([[expected, expected], true]);
});

it("says what each change of a keyed view is, starts from the view's rows in order, and is a topic like any other", async () => {
  const { ringside, push, watch } = await start();
  await push('s', [
    { n: 1, name: 'a' },
    { n: 1, name: 'b' },
  ]);
  await ringside.settled();
  const reader = ringside.sink('keyed', { columns: ['count', 'name'] }).subscribe({ from: 'snapshot' });
  const changes = watch('keyed');
  expect(rowsOf(await reader.recv())).toEqual([
    [1, 'b', 'snapshot'],
    [1, 'a', 'snapshot'],
  ]);
  await push('s', { n: 1, name: 'a' });
  expect([await changes(), (await reader.recv()).get(0).toJSON()]).toEqual([
    ['~a,2'],
    { count: 2, name: 'a', _change: 'update' },
  ]);
});

it('refuses a name that is no sink, and columns that it does not have', async () => {
  const { ringside } = await start();
  expect(() => ringside.sink('strem')).toThrow(thrown('SINK_NOT_FOUND', 'Did you mean "stream"?'));
  expect(() => ringside.sink('evens')).toThrow(
    thrown('SINK_NOT_FOUND', 'CREATE SINK evens_output FROM evens'),
  );
  expect(() => ringside.sink('stream', { columns: { n: 'text' } })).toThrow(
    thrown('SCHEMA_MISMATCH', `"n" is 'int', not 'text'`),
  );
  expect(() => ringside.sink('stream', { columns: { name: 'text' } })).toThrow(
    thrown('SCHEMA_MISMATCH', 'can be NULL'),
  );
  expect(() => ringside.sink('stream', { columns: ['nme'] })).toThrow(
    thrown('SCHEMA_MISMATCH', 'no column "nme"'),
  );
  expect(ringside.sink('stream', { columns: { name: 'text?' } }).schema.names).toEqual(['name']);
});

it('ends a reader that will not wait with SINK_FULL, and refuses one too many', async () => {
  const { ringside, push } = await start();
  const sink = ringside.sink('stream', { bufferSize: 4 });
  const reader = sink.subscribe({ backpressure: 'disconnect', onError() {} });
  await push(
    's',
    range(10).map((n) => ({ n })),
  );
  await ringside.settled();
  await expect(reader.recv()).rejects.toMatchObject({ code: 'SINK_FULL', details: { missed: 5 } });
  await until(() => sink.subscriberCount === 0);
  for (let n = 0; n < 3; n++) sink.subscribe();
  expect(() => sink.subscribe()).toThrow(thrown('TOO_MANY_SUBSCRIBERS'));
});

it('is closed once it is dropped, after its last rows, or the app has closed', async () => {
  const { ringside, push, app, logs } = await start();
  const [stream, keyed] = ['stream', 'keyed'].map((name) => ringside.sink(name));
  const reader = stream.subscribe();
  await push('s', { n: 2 });
  await ringside.execute('DROP SINK stream');
  expect([rowsOf(await reader.recv()), await reader.recv()]).toEqual([[[2, null]], undefined]);
  expect(() => stream.subscribe()).toThrow(thrown('SINK_CLOSED', 'dropped'));
  expect(logs).toEqual([]);
  await app.close();
  expect(() => keyed.subscribe()).toThrow(thrown('SINK_CLOSED', 'closed'));
});

it('makes the dispatcher spin for as long as a reader asks for that', async () => {
  const { ringside } = await start({ waitStrategy: 'park' });
  const cycles = () => ringside.metrics().dispatcher.cycles;
  const reader = ringside.sink('stream', { waitStrategy: 'spin' }).subscribe();
  const before = cycles();
  await until(() => cycles() > before + 10_000);
  reader.cancel();
  await sleep(20);
  const parked = cycles();
  await sleep(50);
  expect(cycles()).toBe(parked);
});
