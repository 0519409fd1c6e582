import type { WorkerModule } from 'nestjs-ringside/worker';
import { COMMIT_ROWS, fillTicks, ticksIn } from '../ticks.js';
import type { ticks } from '../trades.js';
import { onRequest } from './on-request.js';

const feed: WorkerModule<typeof ticks> = (source, context) => {
  const columns = ticksIn(new ArrayBuffer(COMMIT_ROWS * 32));
  return onRequest(context, async (count) => {
    for (let first = 0; first < count; first += COMMIT_ROWS) {
      fillTicks(columns, first);
      await source.pushColumns(columns);
    }
  });
};

export default feed;
