import { describe, expect, it, jest } from '@jest/globals';
import { defineSource } from 'nestjs-ringside';
import { logReaction } from 'nestjs-ringside/connectors';
import { boot } from './app.js';

const orders = defineSource('orders', { columns: { id: 'bigint', note: 'text' }, key: ['id'] });
const ticks = defineSource('ticks', { columns: { n: 'int' } });

describe('logReaction', () => {
  it('prints one line for each change, whatever its text holds', async () => {
    const { ringside } = await boot({ sources: [orders], reactions: [logReaction(orders)] });
    const write = jest.spyOn(process.stdout, 'write').mockImplementation((_, done) => (done(), true));
    await ringside.source(orders).push([
      { id: 1, note: 'a\nb' },
      { id: 1, note: 'c' },
    ]);
    await ringside.settled();
    const printed = write.mock.calls.map(([text]) => text).join('');
    write.mockRestore();
    expect(printed.replace(/^\S+Z /gm, '').split('\n')).toEqual([
      'orders #1 insert {"id":"1","note":"a\\nb"}',
      'orders #2 update {"id":"1","note":"c"} was {"id":"1","note":"a\\nb"}',
      '',
    ]);
  });

  it('gives `write` the chosen events of several topics as JSON', async () => {
    const lines = [];
    const write = (line) => lines.push(JSON.parse(line));
    const reaction = logReaction([orders, 'ticks'], {
      format: 'json',
      events: ['delete', 'watermark'],
      write,
    });
    const { ringside } = await boot({ sources: [orders, ticks], reactions: [reaction] });
    await ringside.source(orders).push({ id: 1, note: '' });
    await ringside.source(orders).delete({ id: 1 });
    await ringside.settled();
    await ringside.source(ticks).advanceWatermark(5);
    await ringside.settled();
    expect(ringside.status().reactions[0].name).toBe('log.orders.ticks');
    expect(lines).toMatchObject([
      { type: 'delete', topic: 'orders', row: { id: '1' } },
      { type: 'watermark', topic: 'ticks', timestamp: 5 },
    ]);
  });

  it('has a valid name for the longest topics, and refuses unknown options', () => {
    expect(logReaction(['a'.repeat(200), 'b']).name).toMatch(/^log\.a{196}$/);
    expect(() => logReaction(ticks, { formt: 'json' })).toThrow('Did you mean "format"?');
  });
});
