import { isMainThread } from 'node:worker_threads';
import type { WorkerModule } from 'nestjs-ringside/worker';

const feed: WorkerModule = (source) => source.push({ thread: isMainThread ? 'main' : 'worker' });

export default feed;
