import { Ringside, SubscriptionService } from 'nestjs-ringside';
import { withRingside } from '../app.js';
import type { Sample } from '../suite.js';
import { Checksum, drive, type Digested, type Length } from './drive.js';
import { converted, rowsOf, type Commit, type Workload } from './workload.js';

function digestColumn(cells: ArrayLike<unknown>): number {
  let sum = 0;
  if (typeof cells[0] === 'string') for (let n = 0; n < cells.length; n++) sum += (cells[n] as string).length;
  else for (let n = 0; n < cells.length; n++) sum += Math.floor(cells[n] as number);
  return sum;
}

function consume<Row>(subscriptions: SubscriptionService, workload: Digested<Row>): Checksum<Row> {
  const checksum = new Checksum(workload);
  const { columns } = workload;
  subscriptions.onChange(
    'result',
    (batch) => {
      if (columns) {
        for (const name of columns) checksum.sum += digestColumn(batch.column(name));
        return;
      }
      for (const change of batch) {
        if (change.type === 'update') checksum.emit(change.before as Row, -1);
        checksum.emit(change.row as Row, change.type === 'delete' ? -1 : 1);
      }
    },
    { batch: true },
  );
  return checksum;
}

/** With default settings, so the view runs on a worker. */
export function ringside<Row, C extends Commit>(
  workload: Workload<Row, C>,
  length: Length,
  write: 'pushColumns' | 'push' = 'pushColumns',
): Promise<Sample> {
  return withRingside({ sql: workload.sql }, (app) => {
    const engine = app.get(Ringside);
    const writer = (commit: Commit): (() => Promise<void>) => {
      const source = engine.source(commit.source);
      if (write === 'pushColumns') return () => source.pushColumns(commit.columns);
      const rows = rowsOf(commit);
      return () => source.push(rows);
    };
    return drive(workload, length, {
      checksum: consume(app.get(SubscriptionService), workload),
      prepare: (commits) => converted(commits, writer),
      async take(writes) {
        for (const send of writes) await send();
        await engine.settled();
      },
    });
  });
}
