import { defineSource, defineView } from 'nestjs-ringside/core';

export const orders = defineSource('orders', {
  columns: { id: 'int', region: 'text', total: 'int' },
  key: ['id'],
});
export const revenue = defineView('revenue', {
  sql: 'SELECT region, sum(total) AS total FROM orders GROUP BY region',
  columns: { region: 'text', total: 'int' },
});
