import { defineSource, defineView, RingsideModule } from 'nestjs-ringside';
import { startRedis } from '../../redis-server.js';
import { boot, defer, eventually, expect } from '../rig.js';

const redis = await startRedis();
defer(() => redis.stop());
process.env.REDIS_URL = redis.url;

const orders = defineSource('orders', { columns: { id: 'int', total: 'int' }, key: ['id'] });
const revenue = defineView('revenue', { sql: 'SELECT sum(total) AS total FROM orders' });

function replica() {
  const [root] = example('redisStreams(');
  return boot({ imports: [root] });
}
const [writer, reader] = [await replica(), await replica()];
await writer.ringside.source(orders).push({ id: 1, total: 20 });
await eventually(async () => expect((await reader.subs.snapshot(revenue)).rows).toEqual([{ total: 20 }]));
