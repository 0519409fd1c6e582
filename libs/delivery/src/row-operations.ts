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

function sameBytes(a: Uint8Array | null, b: Uint8Array | null): boolean {
  return a === null || b === null ? a === b : Buffer.compare(a, b) === 0;
}

function compileRowComparer({ stored }: Schema): RowComparer {
  const tests = stored.flatMap(({ type, lane, nullLane }) => {
    const [a, b] = [`a[${lane}][i]`, `b[${lane}][j]`];
    const same = type.name === 'bytes' ? `sameBytes(${a}, ${b})` : `Object.is(${a}, ${b})`;
    return nullLane > 0 ? [same, `a[${nullLane}][i] === b[${nullLane}][j]`] : [same];
  });
  return compile({ sameBytes }, `return (a, i, b, j) => ${tests.join(' && ')};`);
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
