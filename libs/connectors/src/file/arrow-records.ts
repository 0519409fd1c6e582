import type { FileHandle } from 'node:fs/promises';
import { setImmediate as nextTurn } from 'node:timers/promises';
import type { RecordBatch } from 'apache-arrow';
import { arrowColumns, checkArrow, RingsideError, toError } from '../../../data/src/index.js';
import type { ColumnNames, Fields, FileRecord } from './column-names.js';
import { invalidFile, refusedRow } from './invalid-file.js';
import type { OpenFile } from './open-file.js';

const SLICE_ROWS = 512;

/** Given only a stream of bytes, Arrow would hold the whole of a file that has a footer. Given our handle, it would close it. */
function randomAccess(file: OpenFile): FileHandle {
  const handle = {
    fd: 0,
    stat: () => Promise.resolve({ size: file.size }),
    close: () => Promise.resolve(),
    async read(buffer: Uint8Array, offset: number, length: number, position: number) {
      const bytes = await file.read(position, length);
      buffer.set(bytes, offset);
      return { buffer, bytesRead: bytes.length };
    },
  };
  return handle as unknown as FileHandle;
}

function damaged({ settings }: OpenFile, { message }: Error): Error {
  return invalidFile(settings, {}, `it is not a whole, uncompressed Arrow IPC file or stream: ${message}`);
}

async function* batchesOf(file: OpenFile): AsyncGenerator<RecordBatch> {
  const { RecordBatchReader } = await import('apache-arrow');
  try {
    const check = checkArrow(file.size);
    let step = check.next();
    while (!step.done)
      step = check.next(await file.read(step.value.start, step.value.end - step.value.start));
    const { hasFooter, streams } = step.value;
    if (hasFooter) yield* await RecordBatchReader.from(randomAccess(file));
    for (const { start, end } of streams) yield* await RecordBatchReader.from(file.bytes(start, end));
  } catch (thrown) {
    const error = toError(thrown);
    if (error.name === 'RingsideError' || error.name === 'AbortError') throw thrown;
    throw damaged(file, error);
  }
}

/** Its values have types already, and are taken as `pushArrow` takes them. */
export async function* arrowRecords(file: OpenFile, columns: ColumnNames): AsyncGenerator<FileRecord[]> {
  let matched: Fields = [];
  let shape: string | undefined;
  let line = 1;
  for await (const batch of batchesOf(file)) {
    // Streams that follow one another may each order their columns differently.
    const names = batch.schema.fields.map(({ name }) => name);
    if (shape !== JSON.stringify(names)) matched = columns.match(names, undefined, true);
    shape = JSON.stringify(names);
    const indexes = matched.flatMap((column, index) => (column ? [index] : []));
    const fields = matched.filter((column) => column !== undefined);
    for (let start = 0; start < batch.numRows; start += SLICE_ROWS) {
      const end = Math.min(start + SLICE_ROWS, batch.numRows);
      const getChildAt = (n: number): unknown => batch.getChildAt(indexes[n])?.slice(start, end);
      let arrays: Record<string, ArrayLike<unknown>>;
      try {
        arrays = arrowColumns(columns.schema, { schema: { fields }, getChildAt });
      } catch (error) {
        if (!(error instanceof RingsideError)) throw damaged(file, toError(error));
        throw refusedRow(file.settings, line + Number(error.details.row ?? 0), error);
      }
      yield Array.from({ length: end - start }, (_, n) => ({
        line: line++,
        fields,
        values: fields.map(({ name }) => arrays[name][n]),
      }));
      await nextTurn();
    }
  }
}
