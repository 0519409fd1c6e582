import { expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import fc from 'fast-check';
import { RemoteSubscriptions, RingsideSse } from 'nestjs-ringside/gateway';
import { boot, range, until } from './app.js';
import { assertClearError, campaign, FUZZ_TIMEOUT, mutatedBytes, mutatedText } from './fuzzing.js';
import { lines, openStream, order, orders, PLATFORMS, serve } from './gateways.js';
import { edit, junk, kind, kinds, oneOf, toJson } from './wire-fuzzing.js';

const [SUBSCRIBE, UNSUBSCRIBE] = ['ringside:subscribe', 'ringside:unsubscribe'];
const FINAL = ['UNKNOWN_TOPIC', 'INVALID_FILTER', 'INVALID_MESSAGE', 'UNSUPPORTED_VERSION', 'LIMIT_EXCEEDED'];
const OPERATORS = ['eq', 'ne', 'gt', 'gte', 'lt', 'lte', 'in', 'notIn', 'like', 'ilike', 'other'];
const root = { sources: [orders, lines, kinds] };

const condition = fc.oneof(
  junk,
  fc.dictionary(oneOf(...OPERATORS), fc.oneof(junk, fc.array(junk, { maxLength: 3 })), { maxKeys: 2 }),
);
const filter = fc.dictionary(oneOf(...Object.keys(kind(1))), condition, { minKeys: 1, maxKeys: 2 });

const WISHES = [
  { topic: 'kinds', where: { id: { gt: 1, notIn: [3] }, text: { like: 't%' } }, format: 'arrays' },
  { topic: 'kinds', where: { big: '2', raw: 'Ag==' }, position: `w1.${'A'.repeat(43)}`, format: 'arrow' },
  { topic: 'lines', credentials: { token: 'a' }, history: 2, ordered: true, format: 'objects' },
];

/** A message whose id is the next that a good client would use, until an edit or `back` changes it. */
const step = fc.oneof(
  {
    weight: 6,
    arbitrary: fc.record({ event: fc.constant(SUBSCRIBE), data: oneOf(...WISHES), edit }),
  },
  {
    weight: 4,
    arbitrary: fc.record({
      event: fc.constant(SUBSCRIBE),
      data: fc.record({ topic: fc.constant('kinds'), where: filter }),
    }),
  },
  {
    weight: 2,
    arbitrary: fc.record({ event: fc.constant(UNSUBSCRIBE), back: fc.integer({ min: -1, max: 3 }) }),
  },
  fc.record({ event: oneOf(SUBSCRIBE, UNSUBSCRIBE, 'ringside:other', 'ringside', 'other'), instead: junk }),
);

function framesOf(platform, steps) {
  return steps.map(({ event, data, edit = (same) => same, back = 0, ...rest }, n) => {
    if ('frame' in rest) return rest.frame;
    const json = toJson('instead' in rest ? rest.instead : edit({ v: 1, id: 10 + n - back, ...data }));
    return platform === 'ws' ? `{"event":"${event}","data":${json}}` : `42["${event}",${json}]`;
  });
}

function parse(platform, frame) {
  try {
    if (platform === 'ws') return JSON.parse(String(frame)) ?? {};
    const [event, data] = JSON.parse(frame.slice(2));
    return { event, data };
  } catch {
    return { event: typeof frame === 'string' ? undefined : 'bytes for the app' };
  }
}

/** What docs/wire.md promises for these frames. */
function owedFor(platform, frames) {
  const owed = { ids: new Set(), withdrawn: new Set(), loose: 0, closes: false };
  for (const frame of frames) {
    const { event, data } = parse(platform, frame);
    const id = Number.isSafeInteger(data?.id) && data.id >= 0 ? data.id + 0 : undefined;
    if (event !== undefined && !(typeof event === 'string' && event.startsWith('ringside:'))) continue;
    if (id === undefined || (event !== SUBSCRIBE && event !== UNSUBSCRIBE)) owed.loose++;
    else if (event === UNSUBSCRIBE) void (owed.ids.has(id) && owed.withdrawn.add(id));
    else if (id <= Math.max(...owed.ids)) return { ...owed, loose: owed.loose + 1, closes: true };
    else owed.ids.add(id);
  }
  return owed;
}

function assertClearRefusal({ code, message }) {
  assertClearError({ name: 'RingsideError', code, message });
  if (!FINAL.includes(code)) throw new Error(`Bad input is not a cause of ${code}: ${message}`);
}

@Controller()
class Streams {
  @RingsideSse('topics/:topic')
  stream() {
    return {};
  }
}

/** A server with a good client, whose rows `check` moves on and compares after each case. */
async function serveWatched(platform) {
  const metadata = { controllers: [Streams], providers: [RemoteSubscriptions] };
  const served = await serve(platform, { authorize: () => ({}), root, metadata });
  await served.ringside.source(kinds).push(range(5).map((id) => kind(id)));
  const good = await (await served.dial()).subscribe('orders').ready();
  const open = () => {
    let count = 0;
    served.app.get(RemoteSubscriptions).revoke(() => void count++);
    return count;
  };
  let total = 0;
  const write = () =>
    Promise.all([
      served.orders.push(order(1, 'a', ++total)),
      served.ringside.source(kinds).push(kind(total % 5, `t${total}`)),
    ]);
  async function check() {
    await until(() => good.rows[0]?.total === total && open() === 1 && served.registry.size === 1);
    expect([good.changes.length, served.logs]).toEqual([total, []]);
  }
  return { ...served, write, check };
}

it.each(PLATFORMS)(
  'answers each message on %s, or closes as documented, and a client beside it notices nothing',
  async (platform) => {
    const { dial, write, check } = await serveWatched(platform);
    const seeds = framesOf(
      'ws',
      WISHES.map((data) => ({ event: SUBSCRIBE, data })),
    );
    const bytes = mutatedBytes(seeds.map((seed) => Buffer.from(seed))).map((each) => Buffer.from(each));
    // socket.io itself hangs up on a frame that is not its own.
    const garbled = fc.record({ frame: fc.oneof(mutatedText(seeds), bytes) });
    const any = platform === 'ws' ? fc.oneof({ weight: 6, arbitrary: step }, garbled) : step;
    const outcomes = new Set();
    const property = fc.asyncProperty(fc.array(any, { minLength: 6, maxLength: 16 }), async (steps) => {
      const frames = framesOf(platform, steps);
      const { ids, withdrawn, loose, closes } = owedFor(platform, frames);
      const client = await dial();
      const isOpen = () => client.ws.readyState === client.ws.OPEN;
      const answersTo = (wanted) =>
        client.loose.filter(({ id, type }) => id === wanted && ['subscribed', 'error'].includes(type));
      const isSettled = (id) =>
        withdrawn.has(id) || client.loose.some((each) => each.id === id && /ready|error/.test(each.type));
      try {
        for (const frame of frames) client.ws.send(frame);
        await until(
          () => !isOpen() || (!closes && answersTo(undefined).length >= loose && [...ids].every(isSettled)),
        );
        if (!isOpen()) {
          // The server has stopped reading, so the closing handshake would take a second.
          client.ws.terminate();
          await until(() => client.closed);
        }
        await write();
        const close = platform === 'ws' ? 1008 : 'io server disconnect';
        expect([client.closed, answersTo(undefined).length]).toEqual([closes ? close : undefined, loose]);
        expect([...ids].filter((id) => answersTo(id).length > 1)).toEqual([]);
        client.loose.filter(({ type }) => type === 'error').forEach(assertClearRefusal);
        for (const { type, code } of client.loose) outcomes.add(code ?? type);
      } finally {
        client.ws.terminate();
      }
      await check();
    });
    await fc.assert(property, campaign(25));
    expect([...outcomes]).toEqual(expect.arrayContaining(['ready', 'INVALID_FILTER', 'INVALID_MESSAGE']));
  },
  FUZZ_TIMEOUT,
);

it(
  'streams or refuses any query string and Last-Event-ID',
  async () => {
    const { port, write, check } = await serveWatched('ws');
    const first = await (await openStream(port, '/topics/kinds')).ready();
    first.request.destroy();
    const written = (text) => text.toWellFormed().replace(/[^!-~]|#/gu, encodeURIComponent);
    const seeds = [
      'where={"id":{"in":[1,2]},"text":"t1"}&format=arrays',
      `history=3&ordered=true&position=${first.position}`,
      'where=%7B%22big%22%3A%222%22%7D&where=1&format=objects',
    ];
    const query = fc.oneof(
      mutatedText(seeds, ['&', 'arrow', '%', '%00', '%ff']),
      filter.map((where) => `where=${toJson(where)}`),
      fc
        .tuple(oneOf('where', 'history', 'ordered', 'format', 'position'), junk.map(toJson))
        .map((pair) => pair.join('=')),
    );
    const id = fc.option(fc.oneof(mutatedText([first.position, 'none']), fc.constant(first.position)));
    const statuses = new Set();
    const property = fc.asyncProperty(query.map(written), id, async (search, last) => {
      // Node answers a head of over 16 KiB by itself.
      fc.pre(search.length < 15_000);
      const headers = last === null ? {} : { 'last-event-id': written(last) };
      const stream = await openStream(port, `/topics/kinds?${search}`, headers);
      const { statusCode } = stream.response;
      statuses.add(statusCode);
      try {
        if (statusCode !== 200) assertClearRefusal(stream.body);
        else if (!(await stream.first('subscribed')).resumed) await stream.ready();
        await write();
      } finally {
        stream.request.destroy();
      }
      await check();
    });
    await fc.assert(property, campaign(50));
    expect([...statuses].sort()).toEqual([200, 400]);
  },
  FUZZ_TIMEOUT,
);

async function bootIterators() {
  const made = await boot(root, { providers: [RemoteSubscriptions] });
  await made.ringside.source(kinds).push(range(5).map((id) => kind(id)));
  const remote = made.app.get(RemoteSubscriptions);
  async function read(options, isLast) {
    const events = [];
    for await (const event of remote.subscribe(kinds, {}, options))
      if (events.push(event) && isLast(event)) break;
    return events;
  }
  return { ...made, read };
}

it(
  'applies or clearly refuses any filter on any type of column',
  async () => {
    const { read, registry, logs } = await bootIterators();
    const property = fc.asyncProperty(filter.map(toJson), async (json) => {
      await read({ where: JSON.parse(json) }, ({ type }) => type === 'ready').catch(assertClearRefusal);
      expect([registry.size, logs]).toEqual([0, []]);
    });
    await fc.assert(property, campaign(250));
  },
  FUZZ_TIMEOUT,
);

it(
  'resumes only from a position that it gave, and starts afresh from any other',
  async () => {
    const { read, ringside, logs } = await bootIterators();
    const given = [];
    for (const id of range(3, 5)) {
      given.push((await read({}, ({ type }) => type === 'ready')).at(-1).position);
      await ringside.source(kinds).push(kind(id));
    }
    const bytesOf = (position) => Buffer.from(position.slice(3), 'base64url');
    const textOf = (bytes) => `w1.${Buffer.from(bytes).toString('base64url')}`;
    const block = oneOf(...given.map(bytesOf).flatMap((all) => [all.subarray(0, 16), all.subarray(16)]));
    const position = fc.oneof(
      mutatedText(given),
      mutatedBytes(given.map(bytesOf)).map(textOf),
      fc.tuple(block, block).map((blocks) => textOf(Buffer.concat(blocks))),
    );
    const property = fc.asyncProperty(position, async (text) => {
      const known = /^w1\.[\w-]{43}$/.test(text) ? given.indexOf(textOf(bytesOf(text))) : -1;
      const [event] = await read({ position: text }, () => true);
      expect(event).toMatchObject(known < 0 ? { type: 'reset' } : { type: 'insert', key: `${5 + known}` });
    });
    await fc.assert(property, campaign(120));
    expect(logs).toEqual([]);
  },
  FUZZ_TIMEOUT,
);

it('refuses a decimal whose exponent would make a short filter take much memory', async () => {
  const { read } = await bootIterators();
  const ask = (sum) => read({ where: { sum } }, ({ type }) => type === 'ready');
  for (const sum of ['1e9999', { in: [1, '1E-0100'] }, { gt: 1e300 }])
    await expect(ask(sum)).rejects.toThrow('an exponent for column "sum" may have at most 2 digits');
  expect(await ask({ lt: '1e99' })).toHaveLength(7);
});
