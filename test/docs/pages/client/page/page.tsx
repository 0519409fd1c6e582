import type { RowOf } from 'nestjs-ringside/core';
import type { orders } from '../server/topics.js';

declare const document: { title: string };

const auth = { getToken: async () => 'token' };
function render(rows: readonly RowOf<typeof revenue>[], state: string) {
  document.title = `${state}: ${rows.map(({ region }) => region)}`;
}
example('auth.getToken');

const Order = ({ order }: { order: RowOf<typeof orders> }) => <p>{order.id}</p>;
example('useLive');
export const page = <Orders region="eu" />;
