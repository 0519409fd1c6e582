import { defineSource, json } from 'nestjs-ringside/core';

export const orders = defineSource('orders', {
  columns: {
    id: 'int',
    total: 'numeric(12,2)',
    note: 'text?',
    at: 'timestamp',
    lines: json<string[]>({ nullable: true }),
  },
  key: ['id'],
});
export const clicks = defineSource('clicks', { columns: { page: 'text' } });
