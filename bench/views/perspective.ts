import { table as createTable } from '@perspective-dev/client';
import {
  makeVector,
  Table,
  tableFromIPC,
  tableToIPC,
  Utf8,
  Dictionary,
  Int32,
  vectorFromArray,
} from 'apache-arrow';
import type { Sample } from '../suite.js';
import { changedVolumes } from './changed-volumes.js';
import { Checksum, drive, type Length } from './drive.js';
import type { Volume } from './volume.js';
import { converted, type Commit, type Workload } from './workload.js';

/** Arrow is the form that it reads fastest. */
function toArrow({ columns }: Commit): ArrayBuffer {
  const vectors = Object.entries(columns).map(([name, cells]) => {
    const vector = Array.isArray(cells)
      ? vectorFromArray(cells, new Dictionary(new Utf8(), new Int32()))
      : makeVector(cells);
    return [name, vector] as const;
  });
  return tableToIPC(new Table(Object.fromEntries(vectors))).slice().buffer;
}

export async function perspective<C extends Commit>(
  workload: Workload<Volume, C>,
  length: Length,
): Promise<Sample> {
  const checksum = new Checksum(workload);
  const show = changedVolumes(checksum.emit);
  const columns = { symbol: 'string', price: 'float', qty: 'integer', ts: 'float' };
  const table = await (workload.keyed
    ? createTable({ id: 'integer', ...columns }, { index: 'id' })
    : createTable(columns));
  const view = await table.view({
    group_by: ['symbol'],
    columns: ['qty', 'price'],
    aggregates: { qty: 'sum', price: 'count' },
  });
  const { value } = await drive(workload, length, {
    checksum,
    prepare: (commits) => converted(commits, toArrow),
    async take(commits) {
      for (const commit of commits) {
        await table.update(commit);
        // The rows that `on_update` gives lack their group, and adding it as a column costs more than reading them all.
        const rows = tableFromIPC(await view.to_arrow());
        const [symbols, volumes, counts] = [0, 1, 2].map((n) => rows.getChildAt(n)?.toArray() as unknown[]);
        // The first row is the grand total.
        for (let n = 1; n < rows.numRows; n++)
          show({ symbol: symbols[n] as string, volume: Number(volumes[n]), trades: Number(counts[n]) });
      }
    },
  });
  await view.delete();
  await table.delete();
  return { value };
}
