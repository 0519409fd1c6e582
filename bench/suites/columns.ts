import { Ringside, SubscriptionService, workerSource } from 'nestjs-ringside';
import { withRingside, workerFile } from '../app.js';
import { Tally, throughput } from '../measure.js';
import { withPosting } from '../posted.js';
import { timesAsHigh, type Sample, type Suite } from '../suite.js';
import { COMMIT_ROWS, digestTicks, ticksChecksum, ticksIn } from '../ticks.js';
import { ticks } from '../trades.js';

const tally = new Tally();
const flow = { count: 2 ** 26, tally, checksum: ticksChecksum };

function ringside(unsafeZeroCopy: boolean): Promise<Sample> {
  const connectors = [workerSource(ticks, { module: workerFile('ticks') })];
  return withRingside({ sources: [ticks], connectors }, (app) => {
    app.get(SubscriptionService).onChange(
      ticks,
      (batch) => {
        const sum = digestTicks(
          batch.column('bid'),
          batch.column('ask'),
          batch.column('size'),
          batch.column('at'),
        );
        tally.add(sum, batch.length);
      },
      { batch: true, unsafeZeroCopy },
    );
    return throughput({ ...flow, send: (count) => app.get(Ringside).send(ticks, count) });
  });
}

function posted(): Promise<Sample> {
  const receive = (buffer: ArrayBuffer): void => {
    const { bid, ask, size, at } = ticksIn(buffer);
    tally.add(digestTicks(bid, ask, size, at), COMMIT_ROWS);
  };
  return withPosting('ticks-posted', undefined, receive, (send) => throughput({ ...flow, send }));
}

export default {
  work: 'worker to batch subscriber, 4 numeric columns, 1,024 rows a commit',
  unit: 'M rows/s',
  cases: { postMessage: posted, ringside: () => ringside(false), unsafeZeroCopy: () => ringside(true) },
  targets: [timesAsHigh('ringside', 'postMessage', 1.5), timesAsHigh('unsafeZeroCopy', 'postMessage', 1.5)],
} satisfies Suite;
