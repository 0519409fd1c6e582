import { defineSource, RingsideModule } from 'nestjs-ringside';
import { boot, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { n: 'int' } });
const ticks = defineSource('ticks', { columns: { n: 'int' } });

const [root] = example('dispatchMode');
const { ringside, subs } = await boot({ imports: [root] });

/** How many of 10,001 rows the source takes while nobody reads its channel. */
function taken(topic: typeof orders | typeof ticks): number {
  const channel = subs.subscribe(topic, { onError() {} });
  let n = 0;
  while (n <= 10_000 && ringside.source(topic).tryPush({ n })) n++;
  channel.cancel();
  return n;
}
expect([taken(orders), taken(ticks)]).toEqual([10_000, 10_001]);
