import { setTimeout as sleep } from 'node:timers/promises';
import { describe, expect, it } from '@jest/globals';
import { Controller } from '@nestjs/common';
import { defineView, ViewManager } from 'nestjs-ringside';
import { RemoteSubscriptions, RingsideSse } from 'nestjs-ringside/gateway';
import { range, until } from './app.js';
import { clientOf, watch } from './client-rig.js';
import { openStream, order, serve } from './gateways.js';

@Controller()
class Streams {
  @RingsideSse('topics/:topic')
  stream() {
    return {};
  }
}

const STOPPED = { code: 'UNAVAILABLE', message: expect.stringContaining('The view has stopped') };

async function start() {
  const served = await serve('ws', {
    root: { workers: 0 },
    metadata: { controllers: [Streams], providers: [RemoteSubscriptions] },
  });
  const views = served.app.get(ViewManager);
  const sql = 'SELECT id, total FROM orders';
  await views.add(defineView('totals', { sql }), { maxStateBytes: 200_000 });
  await views.add(defineView('doomed', { sql }));
  await served.ringside.execute('CREATE SINK outlet FROM totals');
  await served.orders.push(order(1));
  await served.ringside.settled();
  return { ...served, views, remote: served.app.get(RemoteSubscriptions) };
}

async function readAll(iterator) {
  const types = [];
  try {
    for await (const { type } of iterator) types.push(type);
    return [types, undefined];
  } catch (error) {
    return [types, error];
  }
}

describe('remote clients of a view', () => {
  it('get its last changes when it stops, are told, and go on from there when it starts', async () => {
    const served = await start();
    const { views, orders, port, remote, dial } = served;
    const client = clientOf('ws', served);
    const live = client.live('totals');
    const socket = await dial();
    const [source, removed] = await Promise.all(
      ['orders', 'doomed'].map((topic) => socket.subscribe(topic).ready()),
    );
    const stream = await (await openStream(port, '/topics/outlet')).ready();
    const iterated = readAll(remote.subscribe('totals', {}));
    await until(() => live.state === 'live');
    const seen = watch(live);
    await orders.push(order(2));
    await Promise.all([views.stop('totals'), views.remove('doomed')]);
    await until(() => live.state === 'reconnecting' && stream.ended);
    expect([live.rows.length, client.error]).toMatchObject([2, STOPPED]);
    expect([stream.size, stream.messages.at(-1)]).toMatchObject([2, { ...STOPPED, retry: true }]);
    expect(await iterated).toMatchObject([['reset', 'snapshot', 'ready', 'insert'], STOPPED]);
    expect([source.find('error'), removed.find('error').code]).toEqual([undefined, 'UNKNOWN_TOPIC']);

    // An EventSource would give up at a 503.
    const again = await openStream(port, '/topics/outlet', { 'last-event-id': stream.position });
    await until(() => again.ended);
    expect([again.response.statusCode, again.messages.at(-1)]).toMatchObject([200, STOPPED]);

    await orders.push(order(3));
    await views.start('totals');
    await until(() => live.rows.length === 3);
    const states = seen.map(({ state }) => state).filter((state, n, all) => state !== all[n - 1]);
    expect([states, client.error, served.logs]).toEqual([['live', 'reconnecting', 'live'], undefined, []]);
  });

  it('are told that it has stopped, though other views keep coming and going', async () => {
    const { views, dial } = await start();
    const client = await (await dial()).subscribe('totals').ready();
    await views.stop('totals');
    for (let turn = 0; turn < 100 && !client.find('error'); turn++) {
      await views.add(defineView('brief', { sql: 'SELECT id FROM orders' }));
      await views.remove('brief');
      await sleep(50);
    }
    expect(client.find('error')).toMatchObject(STOPPED);
  });

  it('are told that it has failed and not why, and a newcomer gets its last rows first', async () => {
    const { orders, dial, registry } = await start();
    const socket = await dial();
    const early = await socket.subscribe('totals').ready();
    await orders.push(range(20_000, 2).map((id) => order(id)));
    expect(await early.first('error')).toMatchObject({ ...STOPPED, retry: true });
    const late = socket.subscribe('totals');
    await late.first('error');
    expect([late.types.slice(-2), late.size, registry.size]).toEqual([['ready', 'error'], early.size, 0]);
    expect(socket.text).not.toContain('maxStateBytes');
  });
});
