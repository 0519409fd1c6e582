import { defineSource } from 'nestjs-ringside/core';

const columns = { id: 'int', price: 'double' } as const;
export const trades = defineSource('trades', { columns });
export const prices = defineSource('prices', { columns, key: ['id'] });
export const orders = defineSource('orders', { columns });
export const scores = defineSource('scores', { columns: { score: 'double' } });
