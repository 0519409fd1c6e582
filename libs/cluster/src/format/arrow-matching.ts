import type { Cell, Column, Schema } from '../../../data/src/index.js';
import type { Refuse } from './arrow-flatbuffer.js';
import { fieldOf, KIND_FIELD, type Field } from './arrow-messages.js';

/** Where one of our columns gets its values. */
export interface Input {
  readonly column: Column;
  /** The index of the stored field, or -1 if every row takes `fill`. */
  readonly field: number;
  readonly fill: Cell;
  /** Whether we ignore a delete's cell. */
  readonly blankInDeletes: boolean;
}

export interface Matching {
  readonly inputs: readonly Input[];
  /** A column that our deletes need and that the stored ones left blank, since the key has changed. */
  readonly lostInDeletes: Column | undefined;
}

/** The field of each column, or -1. */
function findFields({ spec, stored }: Schema, fields: readonly Field[], refuse: Refuse): number[] {
  if (spec.kind !== 'source') {
    if (fields.length - 1 !== stored.length)
      refuse(`they have ${fields.length - 1} columns, not ${stored.length}`);
    return stored.map((_, n) => n + 1);
  }
  // Names are stored as UTF-8. Those that differ only in lone surrogates become equal, and match in order.
  const byName = new Map<string, number[]>();
  for (let n = 1; n < fields.length; n++) {
    const { name } = fields[n];
    if (!byName.get(name)?.push(n)) byName.set(name, [n]);
  }
  return stored.map(({ name }) => byName.get(Buffer.from(name).toString())?.shift() ?? -1);
}

/** `now()` and `uuid()` fill nothing: each replica would get a value of its own. */
function fillOf(schema: Schema, index: number, refuse: Refuse): Cell {
  const { name, type, nullable } = schema.stored[index];
  const given = schema.spec.columns[index].default;
  const value = typeof given === 'object' ? given.value : undefined;
  if (value === undefined || value === null)
    return nullable
      ? null
      : refuse(`they lack column "${name}", which is not nullable and has no constant default`);
  return type.convert(value) ?? refuse(`they lack column "${name}", whose default is not ${type.expected}`);
}

/** Matches stored fields, which may be those of another version of the topic, to our columns. */
export function matchFields(schema: Schema, fields: readonly Field[], refuse: Refuse): Matching {
  if (fields[0]?.form !== KIND_FIELD.form || fields[0].type !== KIND_FIELD.type)
    refuse('their first column is not the kind of each row');
  const inputs = findFields(schema, fields, refuse).map((field, n): Input => {
    const column = schema.stored[n];
    const ours = fieldOf(schema, column, fields[field]?.form === 'utf16');
    const blankInDeletes = schema.keyed && !ours.key;
    if (field < 0) return { column, field, fill: fillOf(schema, n, refuse), blankInDeletes };
    const { type, form } = fields[field];
    if (type !== ours.type) refuse(`column "${column.name}" was stored as ${type}, but is now ${ours.type}`);
    if (form !== ours.form) refuse(`column "${column.name}" has the wrong Arrow type for ${type}`);
    return { column, field, fill: null, blankInDeletes };
  });
  const lost = inputs.find(
    ({ field, blankInDeletes }) => field >= 0 && !blankInDeletes && !fields[field].key,
  );
  return { inputs, lostInDeletes: fields.some(({ key }) => key) ? lost?.column : undefined };
}
