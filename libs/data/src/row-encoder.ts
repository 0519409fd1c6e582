import { badWrite, toCell, unknownColumn } from './bad-row.js';
import { COMMIT_END, type Chunk, type FixedLane, type ObjectCell } from './chunk.js';
import { compile, numbered } from './compile.js';
import { preview, tagOf } from './errors.js';
import { MAX_ROW_BYTES, rowTooLarge } from './limits.js';
import type { Column, Schema } from './schema.js';

/** Checks a row, stores it at `at` as a whole commit and gives its size. It stores nothing of a bad row. `rowNumber` is for the error. */
export type RowEncoder = (row: unknown, rowNumber: number, at: number, chunk: Chunk) => number;

/**
 * Lanes that never move, which V8 then addresses directly. An object lane is a function that stores a value, or
 * answers `false`, and then the encoder gives -1.
 */
export type PinnedLanes = readonly (FixedLane | ((at: number, value: ObjectCell) => boolean))[];

function load(column: Column, n: number): string {
  // A name such as "constructor" must not find what every object inherits.
  const value =
    column.name in Object.prototype ? `Object.hasOwn(row, n${n}) ? row[n${n}] : undefined` : `row[n${n}]`;
  return `let v${n} = ${value};
    if (!(${column.type.fits.replaceAll('$', `v${n}`)})) v${n} = convert(${n}, v${n}, rowNumber);`;
}

function store({ type, lane, nullLane }: Column, n: number, pinned: boolean): string {
  const cell = (index: number): string => (pinned ? `lane${index}[at]` : `chunk[${index}][at]`);
  if (type.lane === 'object')
    return pinned ? `if (!lane${lane}(at, v${n})) return -1;` : `${cell(lane)} = v${n};`;
  const value = type.name === 'boolean' ? `v${n} ? 1 : 0` : `v${n}`;
  if (nullLane === 0) return `${cell(lane)} = ${value};`;
  return `${cell(lane)} = v${n} === null ? ${type.lane === 'int64' ? '0n' : '0'} : ${value};
    ${cell(nullLane)} = v${n} === null ? 1 : 0;`;
}

/** Encodes `columns` of each row. The schema's other columns may be present, and are ignored. */
export function compileRowEncoder(
  schema: Schema,
  columns: readonly Column[],
  pinned?: PinnedLanes,
): RowEncoder {
  const names = columns.map((column) => column.name);
  const lengths = columns.flatMap(({ type }, n) =>
    type.lane === 'object' ? [` + (v${n}?.length ?? 0)`] : [],
  );
  return compile(
    {
      ...numbered('n', names),
      ...numbered('lane', pinned ?? []),
      // Property names of a real object are interned, so comparing them with a row's own is comparing pointers.
      order: Object.keys(Object.fromEntries(names.map((name) => [name, 0]))),
      convert: (n: number, value: unknown, row: number) => toCell(schema, columns[n], value, row),
      checkName(row: object, column: string, rowNumber: number) {
        if (!schema.column(column) && Object.hasOwn(row, column))
          throw unknownColumn(schema, { row: rowNumber, column });
      },
      tagOf,
      notARow: (value: unknown, row: number) =>
        badWrite(schema, { row }, `a row is an object, not ${preview(value)}.`),
      tooLarge: (row: number) => rowTooLarge(schema.name, row),
    },
    `return function encode(row, rowNumber, at, chunk) {
      if (typeof row !== "object" || row === null || Array.isArray(row)) throw notARow(row, rowNumber);
      let seen = 0;
      for (const name in row) if (seen === ${names.length} || name !== order[seen++]) checkName(row, name, rowNumber);
      if (seen === 0 && tagOf(row) !== "Object") throw notARow(row, rowNumber);
      ${columns.map(load).join('\n')}
      const bytes = ${schema.rows.rowBytes}${lengths.join('')};
      if (bytes > ${MAX_ROW_BYTES + schema.rows.rowBytes}) throw tooLarge(rowNumber);
      ${columns.map((column, n) => store(column, n, pinned !== undefined)).join('\n')}
      ${pinned ? 'lane0' : 'chunk[0]'}[at] = ${COMMIT_END};
      return bytes;
    };`,
  );
}
