import { Table, tableToIPC } from 'apache-arrow';
import { Batch, ownEntries, rowsIn, typeInRun, type Run } from '../../../data/src/index.js';
import type { Scope } from '../scope.js';
import type { Seal } from '../seal.js';
import { keysOf } from './visible.js';

/** An IPC stream of one record batch: the scope's columns, then each change's type, then its key if it has one. */
export function arrowRows({ topic, columns }: Scope, { keyAt }: Seal, runs: readonly Run[]): Uint8Array {
  const unused = (name: string): string =>
    columns.some((each) => each.name === name) ? unused(`_${name}`) : name;
  const types = runs.flatMap((run) =>
    Array.from({ length: rowsIn(run) }, (_, n) => typeInRun(run, run.start + n)),
  );
  const texts: [string, string[]][] = [[unused('_change'), types]];
  if (keyAt) texts.push([unused('_key'), keysOf(runs, keyAt)]);
  const batch = new Batch(topic.feed.batches, ownEntries(topic.schema.rows, runs), types.length, 0);
  return tableToIPC(new Table(Batch.arrowWith(batch, columns, texts)), 'stream');
}
