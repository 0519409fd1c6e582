import { defineSource, RingsideModule } from 'nestjs-ringside';
import { mockSource } from 'nestjs-ringside/connectors';
import { redisStreams } from 'nestjs-ringside/redis';
import { startRedis } from '../../redis-server.js';
import { boot, defer, eventually, expect } from '../rig.js';

const redis = await startRedis();
defer(() => redis.stop());
const orders = defineSource('orders', { columns: { id: 'int' } });
const { ringside, subs } = await boot({
  imports: [
    RingsideModule.forRoot({
      sources: [orders],
      connectors: [mockSource(orders, { name: 'feed', count: 1 })],
      cluster: redisStreams({ url: redis.url, prefix: 'shop' }),
    }),
  ],
});
subs.onChange(orders, () => {}, { group: 'billing' });
await ringside.source(orders).push([{ id: 1 }, { id: 2 }]);

/** A JSON text's fields and their types, without its comments and trailing commas. */
function shapeOf(text: string | null): unknown {
  const plain = String(text)
    .replace(/ \/\/ .*/g, '')
    .replace(/,\s*}/g, '}');
  return JSON.parse(plain, (name, value) =>
    typeof value === 'object' || name === 'v' ? value : typeof value,
  );
}

await eventually(async () => {
  const entries = await redis.client.xrange('{shop:orders}:entries', '-', '+');
  const headers = entries
    .filter(([, fields]) => fields.includes('commits'))
    .map(([, fields]) => shapeOf(fields[fields.indexOf('header') + 1]));
  expect(headers).toContainEqual(shapeOf(block('"commits"')));

  const position = await redis.client.hget('{shop}:values', 'group billing of orders');
  expect(shapeOf(position)).toEqual(shapeOf(block('"stream"')));
  const offset = await redis.client.hget('{shop:orders}:values', 'connector feed');
  expect(shapeOf(offset)).toEqual(shapeOf(block('"offset"')));
});
