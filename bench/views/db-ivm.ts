import { D2, MultiSet, output, type RootStreamBuilder } from '@tanstack/db-ivm';
import type { Sample } from '../suite.js';
import { Checksum, drive, type Length } from './drive.js';
import { converted, rowsOf, type Commit, type Workload } from './workload.js';

/** It keeps no tables, so it is given each replaced row's retraction, and finding those is not timed. */
function multisets(commits: readonly Commit[], keyed = false): MultiSet<object>[] {
  const held = new Map<string, object>();
  return converted(commits, rowsOf).map((rows, n) => {
    const weighted: [object, number][] = [];
    for (const row of rows) {
      if (keyed) {
        const key = `${commits[n].source} ${row.id}`;
        const old = held.get(key);
        if (old) weighted.push([old, -1]);
        held.set(key, row);
      }
      weighted.push([row, 1]);
    }
    return new MultiSet(weighted);
  });
}

export async function dbIvm<Row, C extends Commit>(
  workload: Workload<Row, C>,
  length: Length,
): Promise<Sample> {
  const checksum = new Checksum(workload);
  const graph = new D2();
  const inputs = new Map<string, RootStreamBuilder<unknown>>();
  const input = <T>(source: string): RootStreamBuilder<T> => {
    if (!inputs.has(source)) inputs.set(source, graph.newInput());
    return inputs.get(source) as RootStreamBuilder<T>;
  };
  workload.dbIvm?.(input).pipe(
    output((changes) => {
      for (const [row, weight] of changes.getInner()) checksum.emit(row, weight);
    }),
  );
  graph.finalize();
  const { value } = await drive(workload, length, {
    checksum,
    prepare: (commits) =>
      multisets(commits, workload.keyed).map((rows, n) => ({ rows, to: input(commits[n].source) })),
    take(commits) {
      for (const { rows, to } of commits) {
        to.sendData(rows);
        graph.run();
      }
    },
  });
  return { value };
}
