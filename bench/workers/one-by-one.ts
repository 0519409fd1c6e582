import type { WorkerModule } from 'nestjs-ringside/worker';
import { writeOneByOne, type InFlight } from '../in-flight.js';
import type { trades } from '../trades.js';
import { onRequest } from './on-request.js';

const feed: WorkerModule<typeof trades, InFlight> = (source, context) =>
  onRequest(context, (count) =>
    writeOneByOne(context.data, count, (row) => {
      if (!source.tryPush(row)) throw new Error('One trade in flight cannot fill the source.');
    }),
  );

export default feed;
