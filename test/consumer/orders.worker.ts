import { isMainThread } from 'node:worker_threads';
import type { WorkerModule } from 'nestjs-ringside/worker';
import { orders } from './orders.js';

const feed: WorkerModule<typeof orders, { count: number }> = async (source, { data }) => {
  const note = `${orders.name} from ${isMainThread ? 'the app' : 'a worker'}`;
  for (let id = 1; id <= data.count; id++) await source.push({ id, total: id / 2, note, at: new Date(0) });
};

export default feed;
