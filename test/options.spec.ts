import { describe, expect, it } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
import { ALL_EVENTS, bootSource, drain, ns, numbered, range, until } from './app.js';
import { bootSubscribed, bootTesting, STYLES } from './styles.js';

const numbers = defineSource('numbers', { columns: { n: 'int' } });
const stock = defineSource('stock', { columns: { n: 'int', left: 'int' }, key: ['n'] });
const brief = (events) =>
  events.map(({ type, row, missed }) =>
    missed ? `missed ${missed}` : `${type} ${Object.values(row ?? {})}`.trim(),
  );
const sizes = (batches) => batches.map(({ length }) => length);

describe.each(STYLES)('a %s', (style) => {
  it.each([
    ['drop-oldest', ['missed 4', 'insert 4', 'insert 5']],
    ['drop-newest', ['insert 0', 'insert 1', 'missed 4']],
    ['conflate', ['missed 4', 'insert 4', 'insert 5']],
  ])(
    'with %s on an append-only topic is told what it missed, in its place',
    async (backpressure, expected) => {
      const { source, items, rest } = await bootSubscribed(style, numbers, {
        backpressure,
        bufferSize: 2,
        events: ALL_EVENTS,
      });
      await source.push(numbered(6));
      await rest();
      expect(brief(items)).toEqual(expected);
    },
  );

  it('with disconnect ends with an error that says how many it missed, and where to resume', async () => {
    const options = { backpressure: 'disconnect', bufferSize: 2, events: ALL_EVENTS };
    const { source, items, errors, thrown, rest, subscription, subs, ringside } = await bootSubscribed(
      style,
      numbers,
      options,
    );
    await source.push({ n: 0 });
    await rest();
    await source.push(numbered(3, 1));
    await rest();
    expect(brief(items)).toEqual(['insert 0', 'missed 3']);
    expect(errors).toMatchObject([{ code: 'DISCONNECTED', details: { missed: 3 } }]);
    expect(thrown).toEqual(['channel', 'Observable'].includes(style) ? errors : []);
    expect([subscription.state, ringside.status().healthy]).toEqual(['cancelled', style !== '@OnChange']);
    expect(ns(drain(subs.subscribe(numbers, { from: { position: errors[0].details.position } })))).toEqual([
      1, 2, 3,
    ]);
  });

  it('with sample gets every nth change that passes its filter', async () => {
    const options = { backpressure: { sample: 3 }, where: 'n % 2 = 0' };
    const { source, items, errors, rest } = await bootSubscribed(style, numbers, options);
    for (const row of numbered(14)) await source.push(row);
    await rest();
    expect(ns(items)).toEqual([4, 10]);
    expect(errors.reduce((sum, { details }) => sum + details.missed, 0)).toBe(5);
  });

  it.each([false, true])('with demand gets nothing but what it requests (batch: %s)', async (batch) => {
    const options = { backpressure: 'demand', bufferSize: 5, batch };
    const { source, items, rest, subscription, testing } = await bootSubscribed(style, numbers, options);
    const got = () => ns(items.flatMap((item) => (batch ? [...item] : item)));
    await source.push(numbered(5));
    await testing.settled();
    expect([got(), source.tryPush({ n: 5 })]).toEqual([[], false]);
    subscription.request(2);
    subscription.request(1);
    await rest();
    expect([got(), source.tryPush({ n: 5 })]).toEqual([[0, 1, 2], true]);
    subscription.request(Infinity);
    await rest();
    expect(got()).toEqual(range(6));
  });

  it('with conflate gets one net change for each key', async () => {
    const { source, items, rest, subscription } = await bootSubscribed(style, stock, {
      backpressure: 'conflate',
      bufferSize: 1,
    });
    await source.push(range(3).map((n) => ({ n, left: 0 })));
    await rest();
    subscription.pause();
    for (const left of [1, 2]) await source.push(range(5).map((n) => ({ n, left })));
    await source.delete([{ n: 1 }, { n: 3 }]);
    await source.push({ n: 2, left: 0 });
    subscription.resume();
    await rest();
    expect(brief(items.slice(3))).toEqual(['update 0,2', 'insert 4,2', 'delete 1,0']);
    expect(items[3].before).toEqual({ n: 0, left: 0 });
    expect(subscription.metrics()).toMatchObject({ delivered: 6, folded: 10, dropped: 0, lag: 0 });
  });

  it('with throttle gets the first change at once, and then one conflated delivery a period', async () => {
    const { source, items, clock, rest } = await bootSubscribed(style, stock, {
      throttle: '1s',
      batch: true,
    });
    for (const left of range(35)) {
      await source.push([0, 1].map((n) => ({ n, left })));
      await rest();
      await clock.advance(100);
    }
    await clock.advance('1 minute');
    expect(items.map((batch) => batch.rows().map(({ left }) => left))).toEqual(
      [0, 9, 19, 29, 34].map((left) => [left, left]),
    );
  });

  it('with throttle on an append-only topic loses nothing', async () => {
    const { source, items, clock, rest } = await bootSubscribed(style, numbers, {
      throttle: 50,
      events: ALL_EVENTS,
    });
    await source.push({ n: 0 });
    await rest();
    await source.push(numbered(2, 1));
    await source.advanceWatermark(7);
    await clock.advance(49);
    expect(brief(items)).toEqual(['insert 0']);
    await clock.advance(1);
    expect(brief(items)).toEqual(['insert 0', 'insert 1', 'insert 2', 'watermark']);
  });

  it('gets a batch when it is full, or when its oldest change has waited maxDelay', async () => {
    const { source, items, clock, rest, module, errors } = await bootSubscribed(style, numbers, {
      batch: { maxSize: 3, maxDelay: '1s' },
    });
    await source.push(numbered(6));
    await clock.advance('1 minute');
    await source.push({ n: 6 });
    await clock.advance(999);
    await source.push({ n: 7 });
    await rest();
    expect(sizes(items)).toEqual([3, 3]);
    await clock.advance(1);
    expect(sizes(items)).toEqual([3, 3, 2]);
    await source.push({ n: 8 });
    await module.close();
    expect([ns(items.flatMap((batch) => [...batch])), errors]).toEqual([range(9), []]);
  });

  it('counts maxDelay from a change, and not from a resume', async () => {
    const { source, items, clock, subscription } = await bootSubscribed(style, numbers, {
      batch: { maxDelay: 200 },
    });
    subscription.pause();
    subscription.resume();
    await clock.advance(199);
    await source.push({ n: 0 });
    await clock.advance(199);
    expect(items).toEqual([]);
  });

  it('is not disconnected for the bytes of a batch that it waits to fill', async () => {
    const options = { batch: { maxDelay: '1s' }, backpressure: 'disconnect' };
    const { source, items, rest, errors } = await bootSubscribed(style, numbers, options, { maxBytes: 100 });
    for (const first of range(10)) await source.push(numbered(5, first * 5)).then(rest);
    expect([sizes(items), errors]).toEqual([[10, 10, 10, 10, 10], []]);
  });

  it('does not keep writers waiting for a batch larger than its buffer', async () => {
    const { source, items, rest } = await bootSubscribed(style, numbers, {
      batch: { maxSize: 9, maxDelay: '1s' },
      bufferSize: 2,
    });
    for (const row of numbered(6)) await source.push(row);
    await rest();
    expect(sizes(items)).toEqual([2, 2, 2]);
  });

  it.each([
    [{ where: 'left > $1', params: [4] }],
    [{ where: { left: { gt: 4 } } }],
    [{ where: { left: { in: [5, 6] } } }],
    [{ where: ({ left }) => left > 4 }],
  ])('sees both sides of an update through the filter %j', async (options) => {
    const where = typeof options.where === 'string' ? options.where.replace('left', '"left"') : options.where;
    const { source, items, rest } = await bootSubscribed(style, stock, { ...options, where });
    for (const left of [1, 5, 6, 2, 3]) await source.push({ n: 1, left });
    await source.delete({ n: 1 });
    await rest();
    expect(brief(items)).toEqual(['insert 1,5', 'update 1,6', 'delete 1,6']);
    expect(items.map(({ sequence, before }) => [sequence, before?.left])).toEqual([
      [2, undefined],
      [3, 5],
      [4, undefined],
    ]);
  });

  it('with a group works, and warns that it is neither durable nor once per cluster', async () => {
    const { source, items, rest, logs } = await bootSubscribed(style, numbers, { group: 'billing' });
    await source.push({ n: 1 });
    await rest();
    expect([ns(items), logs]).toEqual([[1], [expect.stringMatching(/group "billing" is neither/)]]);
  });

  it('merges several topics by commit time, then by name, and keeps each in order', async () => {
    const { testing, items, clock, rest, subscription } = await bootSubscribed(style, [stock, numbers], {
      where: 'n < 9',
    });
    subscription.pause();
    await testing.source(stock).push({ n: 0, left: 0 });
    await clock.advance(1);
    await testing.source(stock).push([4, 9, 3].map((n) => ({ n, left: 0 })));
    await testing.source(numbers).push([{ n: 2 }, { n: 1 }]);
    await clock.advance(1);
    await testing.source(numbers).push({ n: 5 });
    subscription.resume();
    await rest();
    expect(items.map(({ topic, row }) => `${topic} ${row.n}`)).toEqual([
      'stock 0',
      'numbers 2',
      'numbers 1',
      'stock 4',
      'stock 3',
      'numbers 5',
    ]);
  });

  it.each([
    [{ backpressure: { sample: 0 } }, /"sample" must be a whole number of at least 1, not 0/],
    [{ backpressure: {} }, /needs a number/],
    [{ bufferSize: -1 }, /"bufferSize" must be/],
    [{ batch: { maxSize: -5 } }, /"maxSize" must be/],
    [{ batch: { maxWait: 5 } }, /unknown option "maxWait"/],
    [{ throttle: 0 }, /must be longer than 0/],
    [{ throttle: '1s', backpressure: 'block' }, /conflates the keyed topic/],
    [{ concurrency: 0 }, /"concurrency" must be/],
    [{ retry: { backoff: 1 } }, /needs `attempts`|is about calls/],
    [{ from: {} }, /either a position or a timestamp/],
    [{ from: { timestamp: 'noon' } }, /"timestamp" must be/],
    [{ from: { position: 'p1:stock' } }, /is not a position/],
    [{ where: 'lft > 1' }, /Did you mean "left"[^]*\^/],
    [{ where: 'n > ' }, /syntax error/],
    [{ where: "n = 'x'" }, /\^/],
    [{ where: { n: undefined } }, /undefined/],
    [{ where: async () => true }, /must answer at once/],
    [{ events: ['snapshot'] }, /lists nothing that can happen/],
    [{ batch: 100 }, /It can also be \{ maxSize, maxDelay \}/],
    [{ params: [1] }, /needs a SQL condition/],
  ])('is refused with %j', async (options, message) => {
    await expect(bootSubscribed(style, stock, options)).rejects.toThrow(message);
  });
});

it.each(['concurrency', 'timeout'])('refuses %s where there are no calls', async (option) => {
  const { subs } = await bootSource(numbers);
  expect(() => subs.subscribe(numbers, { [option]: 2 })).toThrow(/the channel makes none/);
  expect(() => subs.observe(numbers, { [option]: 2 })).toThrow(/the Observable makes none/);
});

it('refuses a request that means nothing', async () => {
  const { subs } = await bootSource(numbers);
  expect(() => subs.subscribe(numbers).request(1)).toThrow(/needs `backpressure: 'demand'`/);
  for (const events of [0, -1, 1.5, NaN, '1'])
    expect(() => subs.subscribe(numbers, { backpressure: 'demand' }).request(events)).toThrow(/whole number/);
});

describe('conflation', () => {
  it('gives nothing for a key that was inserted, updated and deleted during a stall', async () => {
    const { source, subs } = await bootSource(stock);
    const channel = subs.subscribe(stock, { backpressure: 'conflate' });
    for (const left of [1, 2]) await source.push({ n: 1, left });
    await source.delete({ n: 1 });
    expect(channel.poll()).toBeUndefined();
  });

  it('does not put off for ever a key that changes all the time', async () => {
    const { source, subs } = await bootSource(stock);
    const channel = subs.subscribe(stock, { backpressure: 'conflate' });
    await source.push(range(10).map((n) => ({ n, left: 0 })));
    const keys = [];
    for (const left of range(100, 1)) {
      await source.push([...range(2).map((n) => ({ n: 1 + ((left * 2 + n) % 9), left })), { n: 0, left }]);
      keys.push(channel.poll().row.n);
    }
    expect(keys.filter((n) => n === 0).length).toBeGreaterThan(3);
  });

  it('applies `events` to the net change, and holds a watermark behind the rows that it follows', async () => {
    const { source, subs } = await bootSource(stock);
    await source.push({ n: 0, left: 0 });
    const channel = subs.subscribe(stock, { backpressure: 'conflate', events: ['insert', 'watermark'] });
    await source.push([0, 1].map((n) => ({ n, left: 1 })));
    await source.advanceWatermark(5);
    await source.push({ n: 1, left: 2 });
    expect(brief(drain(channel))).toEqual(['insert 1,2', 'watermark']);
    expect(channel.metrics()).toMatchObject({ delivered: 1, filtered: 1, folded: 1 });
  });
});

describe('bytes bound a subscriber too', () => {
  const texts = defineSource('texts', { columns: { n: 'int', text: 'text' } });
  const fill = (source) => range(40).filter((n) => source.tryPush({ n, text: 'x'.repeat(2 ** 19) })).length;

  it.each([{}, { where: 'n >= 0' }])('with block and drop-newest, and %j', async (filter) => {
    const { source, subs } = await bootSource(texts, { maxBytes: 4 * 2 ** 20 });
    const newest = subs.subscribe(texts, { ...filter, backpressure: 'drop-newest', events: ALL_EVENTS });
    expect(fill(source)).toBe(40);
    expect(drain(newest).map((event) => event.missed ?? event.row.n)).toEqual([...range(8), 32]);
    subs.subscribe(texts, filter);
    expect(fill(source)).toBe(8);
  });
});

describe('a subscriber that falls far behind', () => {
  it.each([{}, { where: { n: { gte: 0 } } }])('is warned of once a minute, with %j', async (filter) => {
    const { source, subs, clock, logs } = await bootTesting({ sources: [numbers] });
    subs.subscribe(numbers, { ...filter, name: 'ticker', bufferSize: 10, backpressure: 'drop-oldest' });
    const write = (count) => source.push(numbered(count)).then(() => clock.advance('25s'));
    await write(7);
    expect(logs).toEqual([]);
    await write(1);
    expect(logs).toEqual([
      'ticker, on topic "numbers": it is 8 changes behind. Past 10, it misses the oldest.',
    ]);
    for (const count of [20, 20]) await write(count);
    expect(logs).toHaveLength(1);
    await write(20);
    expect(logs).toHaveLength(2);
  });

  it('has its losses added up in the log, and none left out', async () => {
    const { source, testing, clock, logs } = await bootTesting({ sources: [numbers] });
    testing.collect(numbers, { backpressure: { sample: 2 } });
    await source.push(numbered(100));
    await clock.advance('1 minute');
    expect(logs.map((line) => /(\d+) changes were missed/.exec(line)[1])).toEqual(['1', '49']);
  });

  it('makes a write time out by name, behind a filter too', async () => {
    const { source, subs, ringside } = await bootSource(numbers, { slowSubscriberTimeout: 20 });
    subs.subscribe(numbers, { where: { n: 1 }, bufferSize: 1, name: 'idle' });
    await source.push(numbered(5));
    await expect(source.push({ n: 2 })).rejects.toMatchObject({
      code: 'SLOW_SUBSCRIBER',
      details: { subscriber: 'idle' },
    });
    expect(ringside.status().sources[0].stalledBy).toBe('idle');
  });
});

it('waits in settled() for a real throttle, however short the time-out', async () => {
  const { source, subs, ringside } = await bootSource(stock, { slowSubscriberTimeout: 16 });
  const seen = [];
  subs.onChange(stock, ({ row }) => void seen.push(row.left), { throttle: 150 });
  await source.push({ n: 1, left: 0 });
  await until(() => seen.length === 1);
  await source.push([1, 2].map((left) => ({ n: 1, left })));
  await ringside.settled();
  expect(seen).toEqual([0, 2]);
});

describe('a subscription to several topics', () => {
  const others = defineSource('others', { columns: { n: 'int' } });

  it('resumes from any of its positions, which no other subscription takes', async () => {
    const { testing, subs, clock } = await bootTesting({ sources: [numbers, others] });
    const channel = subs.subscribe([numbers, others]);
    for (const n of range(6))
      await testing
        .source(n % 3 ? numbers : others)
        .push({ n })
        .then(() => clock.advance(1));
    for (const { row, position } of drain(channel))
      expect(ns(drain(subs.subscribe([others, numbers], { from: { position } })))).toEqual(
        range(5 - row.n, row.n + 1),
      );
    expect(() => subs.subscribe(numbers, { from: { position: channel.position } })).toThrow(
      /is one of "numbers", "others", not of "numbers"/,
    );
  });

  it('gets every snapshot first, and batches no larger than priorityQueueCapacity', async () => {
    const { testing, subs } = await bootTesting({ sources: [numbers, others], priorityQueueCapacity: 3 });
    await testing.source(others).push(numbered(2));
    const channel = subs.subscribe([numbers, others], { from: 'snapshot', batch: true });
    await testing.source(numbers).push(numbered(2, 2));
    const [first, second] = drain(channel);
    expect([brief([...first]), second.rows()]).toEqual([
      ['snapshot 0', 'snapshot 1', 'insert 2'],
      [{ n: 3 }],
    ]);
    expect([[...first.column('n')], [...first.toArrow().getChild('n')]]).toEqual([range(3), range(3)]);
    expect(second.position).toBe(channel.position);
  });

  it('is refused whole if any part is wrong', async () => {
    const { subs, registry, ringside, testing } = await bootTesting({ sources: [numbers, stock] });
    expect(() => subs.subscribe([stock, numbers], { where: { left: 1 } })).toThrow(/left/);
    expect(() => subs.subscribe([stock, stock])).toThrow(/each once/);
    expect(() => subs.subscribe([])).toThrow(/one topic or more/);
    expect([registry.size, ringside.metrics().topics.map(({ subscribers }) => subscribers)]).toEqual([
      0,
      [0, 0],
    ]);
    const channel = subs.subscribe([stock, numbers], { batch: true });
    await testing.source(numbers).push({ n: 1 });
    expect(() => channel.poll().toArrow()).toThrow(/have different columns/);
  });
});
