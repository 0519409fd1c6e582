// How one version of a topic's columns stands to another.
import { isDeepStrictEqual } from 'node:util';
import { typeOfSpec, type ColumnDeclaration, type Schema, type SchemaSpec } from '../../../data/src/index.js';

const baseOf = ({ type }: ColumnDeclaration): string => type.replace(/\?$/, '').replaceAll(' ', '');
const isNullable = ({ type }: ColumnDeclaration): boolean => typeOfSpec(type).nullable;
/** Whether all replicas would give a row that lacks it the same value. */
const hasFill = (column: ColumnDeclaration): boolean =>
  isNullable(column) || typeof column.default === 'object';
const keyOf = ({ key, columns }: SchemaSpec): string =>
  key?.map((n) => `"${columns[n].name}"`).join(', ') ?? 'none';
const find = ({ columns }: SchemaSpec, name: string): ColumnDeclaration | undefined =>
  columns.find((column) => column.name === name);

/** A view's rows are stored by position, hidden columns and all. */
export function isSameShape(a: SchemaSpec, b: SchemaSpec): boolean {
  const facts = ({ columns, visible, key }: SchemaSpec): string =>
    JSON.stringify([columns.map(({ name, type }) => [name, type]), visible, key]);
  return facts(a) === facts(b);
}

/** Why a source that is stored one way cannot take this definition, even with its columns widened. */
export function conflictOf(own: SchemaSpec, stored: SchemaSpec): string | undefined {
  if (own.kind !== stored.kind) return `it is stored as a ${stored.kind}.`;
  if (keyOf(own) !== keyOf(stored))
    return `its stored key is ${keyOf(stored)}, and its new key is ${keyOf(own)}.`;
  if (stored.watermark && own.watermark?.column !== stored.watermark.column)
    return `its stored watermark is on column "${stored.watermark.column}".`;
  for (const column of own.columns) {
    const { name, type } = column;
    const old = find(stored, name);
    if (!old && !hasFill(column))
      return `the stored rows have no value for its new column "${name}". Make that nullable, or give it a constant default.`;
    if (old && (baseOf(old) !== baseOf(column) || (isNullable(old) && !isNullable(column))))
      return `column "${name}" is stored as ${old.type}, and is now ${type}. Add a column with another name instead.`;
  }
  const lacking = stored.columns.find((column) => !find(own, column.name) && !hasFill(column));
  return (
    lacking &&
    `it lacks the stored column "${lacking.name}", which is not nullable. Deploy it as nullable first.`
  );
}

/** A stored column that this definition makes nullable. Replicas that have it the old way could not follow. */
export function loosenedBy(own: SchemaSpec, stored: SchemaSpec): string | undefined {
  const isLoosened = (old: ColumnDeclaration): boolean =>
    !isNullable(old) && isNullable(find(own, old.name) ?? old);
  return stored.columns.find(isLoosened)?.name;
}

/** The stored columns, as nullable as the definition's, and then those that it adds. A stored default never changes. */
export function widen(own: SchemaSpec, stored: SchemaSpec): SchemaSpec {
  const columns = [
    ...stored.columns.map((old) =>
      isNullable(old) || !isNullable(find(own, old.name) ?? old) ? old : { ...old, type: `${old.type}?` },
    ),
    ...own.columns.filter(({ name }) => !find(stored, name)),
  ];
  const isSame = columns.every((column, n) => column === stored.columns[n]);
  return isSame ? stored : { ...stored, columns, visible: columns.length };
}

/** Whether one who has this definition can read the stored topic as it is, and write it if it is a source. */
export function fits(own: SchemaSpec, stored: SchemaSpec): boolean {
  if (own.kind === 'view') return stored.kind === 'view' && isSameShape(own, stored);
  // Only the stored watermark counts, so one who lacks it can still follow.
  return !conflictOf({ ...own, watermark: stored.watermark }, stored) && widen(own, stored) === stored;
}

/** Where each lane of `own`'s rows lies in those of a schema that it `fits`, unless the two are alike. */
export function lanesIn(own: Schema, stored: Schema): number[] | undefined {
  if (stored.spec.kind === 'view') return undefined;
  const lanes = [0];
  for (const { name, nullLane } of own.stored) {
    const column = stored.column(name) as Schema['columns'][number];
    lanes.push(column.lane, ...(nullLane > 0 ? [column.nullLane] : []));
  }
  return isDeepStrictEqual(lanes, [...stored.rows.lanes.keys()]) ? undefined : lanes;
}
