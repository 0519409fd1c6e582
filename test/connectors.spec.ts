import { once } from 'node:events';
import { describe, expect, it } from '@jest/globals';
import { defineSource, RingsideError, workerSource } from 'nestjs-ringside';
import {
  ALL_EVENTS,
  boot,
  bootSource,
  collect,
  create,
  drain,
  finished,
  ns,
  numbered,
  range,
  script,
  until,
} from './app.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const keyed = defineSource('keyed', { columns: { n: 'int' }, key: ['n'] });

async function run(source, connector, options = {}) {
  let events;
  const made = await bootSource(
    source,
    { connectors: [connector], restart: false, ...options },
    ({ subs }) => {
      events = collect(subs, source);
    },
  );
  return { ...made, events };
}

describe('a worker source', () => {
  it.each([
    [
      { how: 'throw' },
      {
        name: 'TypeError',
        message: 'the feed broke',
        code: 'E_FEED',
        stack: expect.stringContaining('scripts.js'),
      },
    ],
    [{ how: 'uncaught' }, { message: 'the feed broke', code: 'E_FEED' }],
    [
      { how: 'exit', code: 7 },
      { code: 'WORKER_EXITED', message: expect.stringContaining('code 7') },
    ],
    [{ how: 'throw a DOMException' }, { name: 'TimeoutError', message: 'too late' }],
    [{ how: 'uncaught DOMException' }, { name: 'TimeoutError', message: 'too late' }],
    [{ how: 'unawaited' }, { code: 'INVALID_ROW' }],
    [{ how: 'exit', code: 0 }, { code: 'WORKER_EXITED' }],
  ])('goes into error with the real cause, and still delivers what it committed: %j', async (data, cause) => {
    const { ringside, events, logs } = await run(numbers, script(numbers, 'dies', data));
    await finished(ringside);
    const { healthy, sources } = ringside.status();
    expect([healthy, sources[0].state]).toEqual([false, 'error']);
    for (const [name, value] of Object.entries(cause)) expect(sources[0].error[name]).toEqual(value);
    expect(ns(events)).toEqual(range(1000));
    expect(logs).toEqual([expect.stringMatching(/source "numbers" is in error/)]);
  });

  it('goes through starting, running and stopped', async () => {
    const { app, ringside } = await bootSource(numbers, { connectors: [script(numbers, 'quiet')] });
    const state = () => ringside.status().sources[0].state;
    expect(state()).toBe('starting');
    await until(() => state() === 'running');
    await app.close();
    expect(ringside.status()).toMatchObject({
      state: 'stopped',
      healthy: true,
      sources: [{ state: 'stopped' }],
    });
  });

  it.each(['throwsAtAbort', 'subscribesAtAbort'])('stops cleanly when it %s', async (name) => {
    const { app, ringside, logs } = await run(numbers, script(numbers, name));
    await until(() => ringside.status().sources[0].state === 'running');
    await app.close();
    expect([ringside.status().sources[0].state, logs]).toEqual(['stopped', []]);
  });

  it.each([true, false])('can push to a full table only if its deletes emptied it: %s', async (empties) => {
    const { ringside, events } = await run(keyed, script(keyed, 'refills', { empties }), {
      maxStateBytes: 1000,
    });
    await finished(ringside);
    const { error } = ringside.status().sources[0];
    expect([error?.code, error instanceof RingsideError]).toEqual(
      empties ? [undefined, false] : ['STATE_FULL', true],
    );
    expect(events.at(-1).row.n).toBe(empties ? 100 : 99);
  });

  it('has every write call', async () => {
    const calls = [
      ['push', numbered(3)],
      ['pushColumns', { n: Int32Array.of(2, 3) }],
      ['delete', { n: 0 }],
      ['advanceWatermark', new Date(9)],
    ];
    let channel;
    const { ringside } = await bootSource(
      keyed,
      { connectors: [script(keyed, 'calls', { calls })] },
      ({ subs }) => {
        channel = subs.subscribe(keyed, { events: ALL_EVENTS });
      },
    );
    await finished(ringside);
    expect(drain(channel).map((event) => `${event.type} ${event.row?.n ?? event.timestamp}`)).toEqual([
      ...['insert 0', 'insert 1', 'insert 2', 'insert 3', 'delete 0', 'watermark 9'],
    ]);
    const arrow = await run(numbers, script(numbers, 'arrow'));
    await finished(arrow.ringside);
    expect(ns(arrow.events)).toEqual([1, 2, 3]);
  });

  it('refuses a bad row on its own thread, naming source, row and column', async () => {
    const { ringside, events } = await run(
      numbers,
      script(numbers, 'calls', { calls: [['push', [{ n: 1 }, { n: 'x' }]]] }),
    );
    await finished(ringside);
    expect(ringside.status().sources[0].error.message).toMatch(/Source "numbers", row 1, column "n"/);
    expect(events).toEqual([]);
  });

  it('is refused pushes once its table has reached maxStateBytes', async () => {
    const { ringside } = await run(keyed, script(keyed, 'count', { count: 1e6 }), {
      maxStateBytes: 1000,
      capacity: 8,
    });
    await finished(ringside);
    expect(ringside.status().sources[0].error.code).toBe('STATE_FULL');
  });

  it('gets messages in order, those sent before it listened too', async () => {
    const { ringside, events } = await run(numbers, script(numbers, 'echo'));
    for (const n of range(5)) ringside.send(numbers, n);
    await until(() => events.length === 5);
    expect(ns(events)).toEqual(range(5));
    expect(() => ringside.send(numbers, () => 1)).toThrow(/cannot be sent to a thread/);
  });

  it('keeps waiting for a slow subscriber, where the app would time out', async () => {
    let channel;
    const options = {
      capacity: 4,
      slowSubscriberTimeout: 20,
      connectors: [script(numbers, 'count', { count: 50 })],
    };
    const { ringside } = await bootSource(
      numbers,
      options,
      ({ subs }) => (channel = subs.subscribe(numbers, { name: 'slow' })),
    );
    await until(() => ringside.status().sources[0].stalledBy === 'slow');
    for (const n of range(50)) expect((await channel.recv()).row.n).toBe(n);
    expect(ringside.status().healthy).toBe(true);
  });

  it('is terminated, with a warning, if it ignores its signal', async () => {
    const { app, ringside, logs } = await run(numbers, script(numbers, 'deaf'), { shutdownTimeout: 200 });
    await until(() => ringside.status().sources[0].state === 'running');
    await app.close();
    expect(logs).toEqual([expect.stringMatching(/had not returned/)]);
  });

  it.each([
    ['./feed.worker.ts', /is TypeScript/],
    [new URL('./workers/lost.js', import.meta.url), /lost\.js was not found/],
    ['data:text/javascript,', /must be a path or a file URL/],
  ])('fails at boot, with the recipe, when its module is %s', async (module, cause) => {
    const error = await boot({ sources: [numbers], connectors: [workerSource(numbers, { module })] }).catch(
      (thrown) => thrown,
    );
    expect(error.code).toBe('WORKER_MODULE');
    expect(error.message).toMatch(cause);
    expect(error.message).toMatch(/import\.meta\.url[^]*__dirname[^]*"builder": "tsc"/);
  });

  it('says so when its module has no default export', async () => {
    const { ringside } = await run(
      numbers,
      workerSource(numbers, { module: new URL('./workers/no-default.js', import.meta.url) }),
    );
    await finished(ringside);
    expect(ringside.status().sources[0].error.message).toMatch(/must export a function by default/);
  });
});

describe('a connector', () => {
  const offsets = {
    sources: [keyed],
    async run({ sources: [source], transaction, onProcessed, load }) {
      await load(keyed, [{ n: 0 }]);
      const processed = new Promise((resolve) => onProcessed(resolve));
      await transaction((tx) => tx.push(keyed, { n: 1 }), '4711');
      await source.push({ n: Number(await processed) });
    },
  };

  it.each([
    ['on the app thread', offsets],
    ['on a worker', script(keyed, 'offsets')],
  ])('loads silently, and hears of an offset once handlers are done with it, %s', async (_, connector) => {
    const { app, subs, ringside } = await create({ sources: [keyed], connectors: [connector] });
    const live = [];
    let release;
    subs.onChange(
      keyed,
      ({ row, sequence }) => live.push([row.n, sequence]) === 1 && new Promise((done) => (release = done)),
    );
    const rows = subs.subscribe(keyed, { from: 'snapshot' });
    const resets = subs.subscribe(keyed, { from: 'snapshot', events: ALL_EVENTS });
    await app.init();
    await until(() => release);
    await new Promise((resolve) => setTimeout(resolve, 50));
    expect(ringside.metrics().topics[0].sequence).toBe(1);
    expect(drain(resets).map(({ type }) => type)).toEqual([
      'reset',
      'ready',
      'reset',
      'snapshot',
      'snapshot',
      'ready',
    ]);
    release();
    await finished(ringside);
    expect(live).toEqual([
      [1, 1],
      [4711, 2],
    ]);
    expect(drain(rows).map(({ type, row }) => `${type} ${row.n}`)).toEqual([
      'snapshot 0',
      'insert 1',
      'insert 4711',
    ]);
    expect(ringside.status().connectors[0]).toMatchObject({ state: 'stopped', offset: '4711' });
  });

  it('writes nothing of a transaction that throws', async () => {
    const write = (tx) => [tx.push(numbers, { n: 1 }), tx.push(numbers, { m: 2 })];
    const { ringside, events } = await run(numbers, {
      sources: [numbers],
      run: ({ transaction }) => transaction(write),
    });
    await finished(ringside);
    expect(events).toEqual([]);
    expect(ringside.status().sources[0].error.code).toBe('INVALID_ROW');
  });

  it('refuses the write that makes a transaction too large, before the rest is held in memory', async () => {
    const texts = defineSource('texts', { columns: { text: 'text' } });
    const text = 'x'.repeat(15 * 2 ** 20);
    let pushed = 0;
    const write = (tx) => {
      for (; pushed < 100; pushed++) tx.push(texts, { text });
    };
    const { ringside, events } = await run(texts, {
      sources: [texts],
      run: ({ transaction }) => transaction(write),
    });
    await finished(ringside);
    expect(ringside.status().sources[0].error.code).toBe('LIMIT_EXCEEDED');
    expect(pushed).toBeLessThan(40);
    expect(events).toEqual([]);
  });

  it('describes a source that it is given by name', async () => {
    const connector = {
      sources: ['numbers'],
      describe: async () => [numbers],
      run: ({ sources }) => sources[0].push({ n: 5 }),
    };
    const { ringside, subs } = await boot({ connectors: [connector] });
    await finished(ringside);
    expect((await subs.snapshot('numbers')).rows).toEqual([{ n: 5 }]);
  });

  it('has what it writes after its signal delivered before the app closes', async () => {
    const { app, events } = await run(numbers, {
      sources: [numbers],
      async run({ sources, signal }) {
        await once(signal, 'abort');
        await sources[0].push(numbered(3));
      },
    });
    await app.close();
    expect(ns(events)).toEqual(range(3));
  });
});

describe('connectors that wait for room', () => {
  const pushing = (source, rows) => ({
    sources: [source],
    async run({ sources }) {
      for (const row of rows) await sources[0].push(row);
    },
  });

  it('are not turned away for what others have put in line', async () => {
    const texts = defineSource('texts', { columns: { text: 'text' } });
    const rows = range(4).map(() => ({ text: 'x'.repeat(2 ** 21) }));
    let channel;
    const { ringside } = await bootSource(
      texts,
      { connectors: [pushing(texts, rows), pushing(texts, rows)], maxBytes: 2 ** 20 },
      ({ subs }) => (channel = subs.subscribe(texts)),
    );
    await until(() => ringside.metrics().topics[0].waitingWrites === 2);
    for (const sequence of range(8, 1)) expect((await channel.recv()).sequence).toBe(sequence);
    expect(ringside.status().healthy).toBe(true);
  });

  it('do not keep settled() from timing out', async () => {
    const { ringside } = await bootSource(
      numbers,
      {
        connectors: [pushing(numbers, numbered(9))],
        capacity: 2,
        slowSubscriberTimeout: 30,
        shutdownTimeout: 20,
      },
      ({ subs }) => subs.onChange(numbers, () => new Promise(() => undefined), { name: 'stuck' }),
    );
    await until(() => ringside.metrics().topics[0].waitingWrites === 1);
    await expect(ringside.settled()).rejects.toMatchObject({ details: { subscriber: 'stuck' } });
  });
});

it('refuses a transaction that ends after the app has closed', async () => {
  let end, outcome;
  const connector = {
    sources: [numbers],
    run({ transaction }) {
      outcome = transaction((tx) => {
        tx.push(numbers, { n: 1 });
        return new Promise((resolve) => (end = resolve));
      }, 'offset');
    },
  };
  const { app } = await run(numbers, connector);
  await app.close();
  end();
  await expect(outcome).rejects.toMatchObject({ code: 'CLOSED' });
});

it('keeps just the rows lent to a zero-copy callback that writes to its own topic', async () => {
  const buffers = [];
  let source;
  const made = await bootSource(
    numbers,
    { connectors: [script(numbers, 'columns', { count: 40, size: 2 })] },
    ({ subs, ringside }) => {
      source = ringside.source(numbers);
      const echo = (batch) => batch.column('n')[0] >= 0 && source.tryPush({ n: -1 });
      subs.onChange(numbers, echo, { batch: true, unsafeZeroCopy: true });
    },
  );
  await finished(made.ringside);
  const rows = drain(
    made.subs.subscribe(numbers, { from: 'earliest', batch: true, unsafeZeroCopy: true }),
  ).flatMap((batch) => {
    buffers.push(batch.column('n').buffer.byteLength);
    return [...batch.column('n')];
  });
  expect(rows.filter((n) => n >= 0)).toEqual(range(40));
  expect(Math.max(...buffers)).toBeLessThan(1024);
});
