import type { RowOf } from 'nestjs-ringside/core';
import type { WorkerModule } from 'nestjs-ringside/worker';
import { orders, scores } from './trades.js';

const score = ({ price }: RowOf<typeof orders>) => ({ score: price * 2 });

example('const enrich');
export default enrich;
