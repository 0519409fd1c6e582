import { defineSource, RingsideModule } from 'nestjs-ringside';
import { printed } from '../printed.js';
import { boot, defer, expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', total: 'numeric(12,2)' } });
const { ringside } = await boot({ imports: [RingsideModule.forRoot({ sources: [orders] })] });
const source = ringside.source(orders);

const lines = printed(defer);
example('instanceof RingsideError');
expect(lines).toEqual(['INVALID_ROW total']);
