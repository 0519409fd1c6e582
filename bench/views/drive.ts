import { timed } from '../measure.js';
import type { Sample } from '../suite.js';
import { COMMIT_ROWS, type Commit, type Emit, type Workload } from './workload.js';

/** How many commits warm a side up, and how many are then timed. A slow side takes fewer of the same commits. */
export type Length = readonly [warm: number, timed: number];

export type Digested<Row> = Pick<Workload<Row>, 'columns' | 'digest'>;

/** The consumer of every side. */
export class Checksum<Row> {
  sum = 0;
  readonly emit: Emit<Row>;

  constructor(workload: Digested<Row>) {
    const signed = workload.columns === undefined;
    this.emit = (row, weight) => {
      if (signed || weight > 0) this.sum += weight * workload.digest(row);
    };
  }
}

export interface Side<Row, C, T> {
  /** The commits, in the form that it takes best. */
  prepare(commits: readonly C[]): readonly T[];
  /** It ends when the consumer has had all their changes. */
  take(commits: readonly T[]): unknown;
  readonly checksum: Checksum<Row>;
}

/** Gives millions of rows a second. The checksum must be that of the hand-written loop, so each checks the other. */
export async function drive<Row, C extends Commit, T>(
  workload: Workload<Row, C>,
  [warm, count]: Length,
  side: Side<Row, C, T>,
): Promise<Sample> {
  const commits = workload.commits(warm + count);
  const prepared = side.prepare(commits);
  await side.take(prepared.slice(0, warm));
  const rest = prepared.slice(warm);
  const { seconds, loopP99Ms } = await timed(() => Promise.resolve(side.take(rest)));
  const expected = new Checksum(workload);
  commits.forEach(workload.byHand(expected.emit));
  if (side.checksum.sum !== expected.sum || !(expected.sum > 0))
    throw new Error(`The checksum is ${side.checksum.sum}, not ${expected.sum}.`);
  return { value: (count * COMMIT_ROWS) / seconds / 1e6, loopP99Ms };
}

export async function byHand<Row, C extends Commit>(
  workload: Workload<Row, C>,
  length: Length,
): Promise<Sample> {
  const checksum = new Checksum(workload);
  const step = workload.byHand(checksum.emit);
  const { value } = await drive(workload, length, {
    checksum,
    prepare: (commits) => commits,
    take: (commits) => commits.forEach(step),
  });
  return { value };
}
