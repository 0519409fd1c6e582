import { defineSource, RingsideModule } from 'nestjs-ringside';
import { startRedis } from '../../redis-server.js';
import { boot, defer, eventually, expect, shell } from '../rig.js';

const redis = await startRedis();
defer(() => redis.stop());
process.env.REDIS_URL = redis.url;

const orders = defineSource('orders', {
  columns: { id: 'int', total: 'numeric(12,2)', at: 'timestamp' },
  key: ['id'],
});
const [root] = example('redisSource(');
const { subs } = await boot({ imports: [root] });
const changes: unknown[] = [];
subs.onChange(orders, ({ type, row }) => void changes.push({ type, row }));

const commands = block('XADD', { 'redis-cli': `redis-cli -h 127.0.0.1 -p ${redis.port}` }).split('\n');
for (const [index, command] of commands.entries()) {
  await shell(command);
  await eventually(() => expect(changes).toHaveLength(index + 1));
}
const row = { id: 7, total: '12.50', at: Date.parse('2026-01-31T14:30:00Z') };
expect(changes).toEqual([
  { type: 'insert', row },
  { type: 'delete', row },
]);
