import { describe, expect, it } from '@jest/globals';
import { until } from './app.js';
import { ID, mockClient } from './client-mock.js';
import { afterTest } from './client-rig.js';

const columns = [
  { name: 'id', type: 'int', nullable: false },
  { name: 'big', type: 'bigint', nullable: true },
];
const SUBSCRIBED = { type: 'subscribed', keyed: true, columns, order: [], resumed: false, heartbeat: 15_000 };
const changes = (...list) => ({ type: 'changes', position: 'q', changes: list });
const START = [SUBSCRIBED, { type: 'reset' }, changes(['s', '1', 1, '1']), { type: 'ready', position: 'p' }];

describe.each(['ws', 'socket.io'])('a client on %s whose server is at fault', (platform) => {
  async function after(messages, subscribe = (client) => client.live('any')) {
    const mock = await mockClient(platform, subscribe);
    afterTest(() => mock.client.close());
    for (const message of messages) mock.send(JSON.stringify({ id: ID, ...message }));
    return mock;
  }

  it.each([
    ['lacks its "code" or its "message"', [{ type: 'error', code: 'REVOKED', message: { toString: 1 } }]],
    ['bad "heartbeat"', [{ ...SUBSCRIBED, heartbeat: 0 }]],
    ['bad "columns"', [{ ...SUBSCRIBED, columns: [columns[0], columns[0]] }]],
    ['"reset" message is out of place', [{ type: 'reset' }]],
    ['"ready" message is out of place', [SUBSCRIBED, START[3]]],
    ['has no "type"', [...START, { changes: [] }]],
    ['bad "missed"', [...START, { type: 'lagged', missed: '2' }]],
    ['do not fit the topic', [...START, { type: 'changes' }]],
    ['do not fit the topic', [...START, changes(['i', '2', 2])]],
    ['do not fit the topic', [...START, changes(['x', '2', 2, '2'])]],
    ['do not fit the topic', [...START, changes(['i', null, 2, '2'])]],
    ['"id" is no int', [...START, changes(['i', '2', null, '2'])]],
    ['"big" is no bigint', [...START, changes(['i', '2', 2, ''])]],
  ])('ends the subscription, and says: %s', async (words, messages) => {
    const { subscription, hungUp } = await after(messages);
    expect([subscription.rows, hungUp]).toEqual([[], false]);
    expect(subscription.error).toMatchObject({
      code: 'INVALID_MESSAGE',
      message: expect.stringContaining(words),
    });
  });

  it('gives a stream no Arrow message that lacks its bytes', async () => {
    const subscribe = (client) => client.stream('any', () => {}, { format: 'arrow', onError() {} });
    expect((await after(START, subscribe)).subscription.error.code).toBe('INVALID_MESSAGE');
  });

  it.each([
    ['is cut short', (frame) => frame.slice(0, -3)],
    ['has lost its id', (frame) => frame.replace('"id"', '"di"')],
  ])('keeps its rows and reconnects, rather than skip a message that %s', async (_, damage) => {
    const { send, client, subscription } = await after(START);
    send(JSON.stringify({ id: ID, ...changes(['i', '2', 2, null]) }), damage);
    send(JSON.stringify({ id: ID, ...changes(['i', '3', 3, null]) }));
    expect([subscription.state, subscription.rows]).toEqual(['reconnecting', [{ id: 1, big: 1n }]]);
    expect(client.error.message).toContain('damaged message');
  });

  it.each([[[]], [['2']], [['1', '1']]])(
    'takes a new snapshot after an order of other keys: %j',
    async (keys) => {
      const { asked, subscription } = await after([...START, { type: 'order', keys }]);
      await until(() => asked.length === 2);
      expect([asked[1].position, subscription.rows.length]).toEqual([undefined, 1]);
    },
  );

  it('takes an update to a json value that is too deep to compare', async () => {
    const subscribed = { ...SUBSCRIBED, columns: [columns[0], { name: 'doc', type: 'json' }] };
    const { send, subscription } = await after([subscribed, START[1], changes(['s', '1', 1, []]), START[3]]);
    const deep = '['.repeat(20_000) + ']'.repeat(20_000);
    send(`{"id":${ID},"type":"changes","changes":[["u","1",1,${deep}]]}`);
    expect([subscription.state, subscription.rows[0].doc.length]).toEqual(['live', 1]);
  });

  it('passes over types and fields that a later release may add', async () => {
    const later = { ...SUBSCRIBED, columns: [columns[0], { name: 'big', type: 'point' }], more: 1 };
    const { subscription } = await after([{ type: 'hello' }, later, ...START.slice(1), { type: 'bye' }]);
    expect([subscription.state, subscription.rows]).toEqual(['live', [{ id: 1, big: '1' }]]);
  });
});

it("gives advice for a socket that fails with an empty message, as Node 24's does", async () => {
  const { client, socket } = await mockClient('ws', () => undefined);
  afterTest(() => client.close());
  socket.onerror({ message: '' });
  expect(client.error.message).toBe('The connection failed. Check its URL and Origin.');
});
