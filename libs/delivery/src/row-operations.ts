import {
  compile,
  compileRowCopier,
  storedKeyReader,
  type Chunk,
  type Key,
  type RowCopier,
  type Schema,
} from '../../data/src/index.js';

type RowComparer = (a: Chunk, i: number, b: Chunk, j: number) => boolean;

export function sameBytes(a: Uint8Array | null, b: Uint8Array | null): boolean {
  return a === null || b === null ? a === b : Buffer.compare(a, b) === 0;
}

/** Code that is true if two rows with one key are identical, however a hidden key is spelled, given code for their cells. It needs `sameBytes`. */
export function sameRowCode(
  { stored, columns, key }: Schema,
  a: (lane: number) => string,
  b: (lane: number) => string,
  equalLanes: readonly number[] = [],
): string {
  const compared = stored.filter(
    (column) => !equalLanes.includes(column.lane) && (columns.includes(column) || !key.includes(column)),
  );
  const tests = compared.flatMap(({ type, lane, nullLane }) => {
    const [x, y] = [a(lane), b(lane)];
    const same =
      type.name === 'bytes'
        ? `sameBytes(${x}, ${y})`
        : type.lane.startsWith('float')
          ? `Object.is(${x}, ${y})`
          : `${x} === ${y}`;
    return nullLane > 0 ? [same, `${a(nullLane)} === ${b(nullLane)}`] : [same];
  });
  return tests.join(' && ') || 'true';
}

function compileRowComparer(schema: Schema): RowComparer {
  const same = sameRowCode(
    schema,
    (lane) => `a[${lane}][i]`,
    (lane) => `b[${lane}][j]`,
  );
  return compile({ sameBytes }, `return (a, i, b, j) => ${same};`);
}

/** What tables and conflation do with single rows of a keyed topic, compiled for its schema. */
export class RowOperations {
  readonly keyAt: (chunk: Chunk, at: number) => Key;
  readonly same: RowComparer;
  readonly copyRow: RowCopier;
  /** Copies a row into the lanes of an update's old row. */
  readonly copyBefore: RowCopier;

  constructor(readonly schema: Schema) {
    this.keyAt = storedKeyReader(schema);
    this.same = compileRowComparer(schema);
    this.copyRow = compileRowCopier(1, schema.width);
    this.copyBefore = compileRowCopier(1, schema.width, schema.width);
  }

  /** A chunk of changes, with its updates' old rows in the place of the rows. */
  beforeView(chunk: Chunk, kinds = chunk[0]): Chunk {
    const before = chunk.slice(1 + this.schema.width);
    return [kinds, ...before, ...before];
  }
}
