import { setImmediate as nextTurn } from 'node:timers/promises';
import { afterEach, expect, it, jest } from '@jest/globals';
import fc from 'fast-check';
import { range, until } from './app.js';
import { ID, mockClient } from './client-mock.js';
import { assertClearError, campaign, FUZZ_TIMEOUT } from './fuzzing.js';
import { lines, orders, PLATFORMS, serve } from './gateways.js';
import { edit, kind, kinds, oneOf, toJson } from './wire-fuzzing.js';

afterEach(() => jest.restoreAllMocks());

/** What a real gateway sends of a keyed topic, an append-only one, and a view that the server has to sort. */
async function record() {
  const sql = 'CREATE MATERIALIZED VIEW ranked AS SELECT id, text FROM kinds ORDER BY big DESC LIMIT 9';
  const served = await serve('ws', { root: { sources: [orders, lines, kinds], sql, workers: 0 } });
  const source = served.ringside.source(kinds);
  const line = (n) => ({ n, tenant: 'a', text: 'b' });
  await Promise.all([source.push(range(3).map((id) => kind(id))), served.lines.push(line(0))]);
  await served.ringside.settled();
  const client = await served.dial();
  const all = ['kinds', 'lines', 'ranked'].map((topic) =>
    client.subscribe(topic, { format: 'arrays', ordered: true }),
  );
  const sent = () => all.map(({ messages }) => messages.length);
  await Promise.all(all.map((each) => each.ready()));
  for (const write of [() => source.push([kind(1, 'new'), kind(7)]), () => source.delete({ id: 0 })]) {
    const before = sent();
    await Promise.all([write(), served.lines.push(line(before[1]))]);
    await until(() => sent().every((count, n) => count > before[n]) && all[2].types.at(-1) === 'order');
  }
  all[1].messages.splice(-1, 0, { type: 'lagged', missed: 2 });
  return all.map(({ messages }) => messages.map((message) => ({ ...message, id: ID })));
}

const TYPE_OF = {
  ...Object.fromEntries(
    ['smallint', 'int', 'real', 'double', 'timestamp', 'date'].map((type) => [type, 'number']),
  ),
  ...{
    boolean: 'boolean',
    bigint: 'bigint',
    numeric: 'string',
    text: 'string',
    uuid: 'string',
    bytes: 'object',
  },
};

function assertTyped(rows, columns) {
  for (const row of rows)
    for (const { name, type, nullable } of columns) {
      const value = row[name];
      const isFree = !Object.hasOwn(TYPE_OF, type);
      if (
        value === undefined ||
        !(isFree || (value === null ? nullable !== false : typeof value === TYPE_OF[type]))
      )
        throw new Error(`A row has ${String(value)} in its ${type} column "${name}".`);
    }
}

/** The first column of the rows that docs/wire.md has a client show after these messages. */
function shownAfter(messages) {
  let [rows, shown, loading] = [new Map(), [], false];
  for (const [at, message] of messages.entries()) {
    const { type, changes, more } = message;
    if (type === 'reset') [rows, loading] = [new Map(), true];
    if (type === 'ready') loading = false;
    for (const [n, [letter, key, first]] of (type === 'changes' ? changes : []).entries())
      if (letter === 'd') rows.delete(key);
      else rows.set(key ?? `${at} ${n}`, first);
    if (!loading && (type === 'ready' || type === 'order' || (type === 'changes' && !more)))
      shown = [...rows.values()];
  }
  return shown;
}

const place = fc.noBias(fc.nat(0xffff));
const fault = fc.oneof(
  { weight: 6, arbitrary: fc.record({ at: place, edit }) },
  fc.record({ at: place, from: place, remove: oneOf(0, 1), insert: fc.boolean() }),
);

function withFaults(original, faults) {
  const messages = [...original];
  for (const { at, edit, from, remove, insert } of faults) {
    const n = at % messages.length;
    if (edit) messages[n] = edit(messages[n]);
    else messages.splice(n, remove, ...(insert ? [original[from % original.length]] : []));
  }
  return messages.map(toJson);
}

it(
  'shows rows that fit their columns and their messages, or says why not, whatever the server sends',
  async () => {
    const logged = jest.spyOn(console, 'error').mockImplementation(() => {});
    const transcripts = await record();
    const states = new Set();
    const cases = [oneOf(...PLATFORMS), oneOf(0, 1, 2), fc.array(fault, { minLength: 1, maxLength: 2 })];
    const property = fc.asyncProperty(
      ...cases,
      oneOf('live', 'sorted', 'stream'),
      async (platform, n, faults, style) => {
        const frames = withFaults(transcripts[n], faults);
        const streamed = [];
        const mock = await mockClient(platform, (client) =>
          style === 'stream'
            ? client.stream('any', (message) => streamed.push(message), { onError() {} })
            : client.live('any', style === 'sorted' ? { orderBy: 'text' } : {}),
        );
        try {
          for (const frame of frames) mock.send(frame);
          const { state, error, rows, missed = 0, position } = mock.subscription;
          states.add(state);
          expect([logged.mock.calls, Number.isSafeInteger(missed), typeof (position ?? '')]).toEqual([
            [],
            true,
            'string',
          ]);
          if (state === 'error') return assertClearError(error);
          await nextTurn();
          const hasAskedAfresh = mock.asked.length > 1 && mock.asked[1].position === undefined;
          if (state !== 'live' || hasAskedAfresh) return;
          const messages = frames.map((frame) => JSON.parse(frame)).filter((message) => message?.id === ID);
          const { columns } = messages.find(({ type }) => type === 'subscribed');
          const changes = streamed.flatMap((message) => message.changes ?? []);
          assertTyped(rows ?? changes.map(({ row }) => row), columns);
          expect(changes.filter(({ type }) => typeof type !== 'string')).toEqual([]);
          if (rows && columns[0]?.type === 'int')
            expect(rows.map((row) => row[columns[0].name]).sort()).toEqual(shownAfter(messages).sort());
        } finally {
          mock.client.close();
        }
      },
    );
    await fc.assert(property, campaign(400));
    expect([...states]).toEqual(expect.arrayContaining(['live', 'error', 'reconnecting']));
  },
  FUZZ_TIMEOUT,
);

it(
  'hangs up on a frame of its own that is cut short, and shows nothing that comes after it',
  async () => {
    const [messages] = await record();
    const property = fc.asyncProperty(
      oneOf(...PLATFORMS),
      place,
      place,
      fc.boolean(),
      async (platform, at, cut, binary) => {
        const mock = await mockClient(platform, (client) => client.live('any'));
        const frames = messages.map(toJson);
        const damage = (frame) => {
          // Without its event, a frame on a plain WebSocket could be the app's.
          const least = platform === 'ws' ? frame.indexOf('"data"') : 0;
          const text = frame.slice(0, least + (cut % (frame.length - least)));
          return binary ? new TextEncoder().encode(text).buffer : text;
        };
        try {
          frames.forEach((frame, n) => mock.send(frame, n === at % frames.length ? damage : undefined));
          expect([mock.hungUp, mock.subscription.state]).toEqual([true, 'reconnecting']);
          const ids = mock.subscription.rows.map(({ id }) => id);
          expect(ids.sort()).toEqual(shownAfter(messages.slice(0, at % frames.length)).sort());
        } finally {
          mock.client.close();
        }
      },
    );
    await fc.assert(property, campaign(50));
  },
  FUZZ_TIMEOUT,
);
