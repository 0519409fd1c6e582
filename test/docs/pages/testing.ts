import { Module } from '@nestjs/common';
import { defineSource, defineView, RingsideModule } from 'nestjs-ringside';
import { expect } from '../rig.js';

const orders = defineSource('orders', { columns: { id: 'int', placed: 'timestamp' }, key: ['id'] });
const overdue = defineView('overdue', {
  sql: `SELECT id FROM orders WHERE placed < now() - INTERVAL '1 minute'`,
});

@Module({ imports: [RingsideModule.forRoot({ sources: [orders], views: [overdue] })] })
class AppModule {}

example('createTestingModule');
