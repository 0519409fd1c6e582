import { defineSource, RingsideModule, SubscriptionRegistry } from 'nestjs-ringside';
import { printed } from '../printed.js';
import { boot, defer, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int' } });
const { app, ringside, subs } = await boot({ imports: [RingsideModule.forRoot({ sources: [orders] })] });
const registry = app.get(SubscriptionRegistry);
subs.subscribe(orders, { name: 'unread' });
await ringside.source(orders).push([{ id: 1 }, { id: 2 }]);

const lines = printed(defer);
example('ringside.status()');
example('registry.list()');
expect(lines).toEqual(['running true orders', 'unread 2']);
