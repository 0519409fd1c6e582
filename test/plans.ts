// Plans built by hand, and rows as arrays of cells, for the specs of libs/views.
import { layoutOf, placeFields } from '../libs/sql/src/runtime.js';

export type Row = unknown[];
/** A row to add (1) or retract (-1). */
export type Weighted = [1 | -1, Row];

/** Gives whole numbers below its argument. */
export function seeded(seed: number) {
  let state = Math.imul(seed + 1, 0x9e3779b1);
  return (below: number): number => {
    state = (Math.imul(state, 1_664_525) + 1_013_904_223) | 0;
    return Math.floor(((state >>> 0) / 2 ** 32) * below);
  };
}

export const seeds = (count: number) => Array.from({ length: count }, (_, n) => n);

/** From types such as `'int'` and `'text?'`. */
export function fieldsOf(...types: string[]) {
  return placeFields(
    types.map((type, n) => ({
      name: `c${n}`,
      type: type.replace('?', ''),
      nullable: type.endsWith('?'),
    })),
  );
}

/** With `kinds`, the rows of a keyed source's changes: the old row of an update follows the new one. */
export function chunkOf(fields, rows: Row[], kinds: number[] = []) {
  const all = placeFields(rows.some((row) => row.length > fields.length) ? [...fields, ...fields] : fields);
  const chunk = layoutOf(all).allocate(rows.length);
  rows.forEach((row, at) => {
    chunk[0][at] = kinds[at] ?? 0;
    row.forEach((value, n) => {
      const { lane, nullLane, type } = all[n];
      if (nullLane) chunk[nullLane][at] = Number(value === null);
      chunk[lane][at] = nullLane && value === null ? (type === 'bigint' ? 0n : 0) : value;
    });
  });
  return chunk;
}

export function rowAt(fields, chunk, at: number): Row {
  return fields.map(({ lane, nullLane }) => {
    if (!nullLane || chunk[nullLane][at] === 0) return chunk[lane][at];
    if (Number(chunk[lane][at]) !== 0) throw new Error('A NULL cell is not 0.');
    return null;
  });
}

export const textOf = (row: Row): string =>
  JSON.stringify(row, (_, value) => (typeof value === 'bigint' ? `${value}n` : value));
export const sorted = (rows: Iterable<Row>): string[] => Array.from(rows, textOf).sort();

export const column = (fields, n: number) => ({ kind: 'column', operands: [], ...fields[n] });
export const compare = (a, operator: string, b) => ({
  kind: 'compare',
  type: 'boolean',
  nullable: a.nullable || b.nullable,
  operator,
  operands: [a, b],
});
export const call = (name: string, type: string, ...operands) => ({
  kind: 'call',
  type,
  nullable: operands.some((operand) => operand.nullable),
  routine: `${name}(${operands.map((operand) => operand.type).join(', ')})`,
  operands,
});
export const ascending = (n: number) => ({ column: n, descending: false, nullsFirst: false });

// A node here has its inputs in `from`, until `planOf` numbers them.

export function scan({ name, fields, key }, rowId = false) {
  const all = rowId ? placeFields([...fields, ...fieldsOf('double')]) : fields;
  return {
    kind: 'scan',
    from: [],
    topic: name,
    rowId,
    fields: all,
    key: rowId ? [fields.length] : key,
    appendOnly: !key,
  };
}

export function select(input, expressions, key: number[] | undefined, condition?) {
  const fields = fieldsOf(...expressions.map(({ type, nullable }) => type + (nullable ? '?' : '')));
  return { kind: 'select', from: [input], fields, key, appendOnly: input.appendOnly, condition, expressions };
}

export function join(type: string, left, right, on: number[][], condition?: (pair) => unknown, bounds?) {
  const padded = ({ fields }, pads: string) =>
    fields.map((field) => ({ ...field, nullable: field.nullable || type === pads || type === 'full' }));
  const pair = placeFields([...padded(left, 'right'), ...padded(right, 'left')]);
  const marks = type === 'mark';
  return {
    ...{ kind: 'join', from: [left, right], type, on, pair, bounds, condition: condition?.(pair) },
    fields: marks ? placeFields([...left.fields, ...fieldsOf('boolean')]) : pair,
    key: marks
      ? left.key
      : left.key && right.key && [...left.key, ...right.key.map((n) => n + left.fields.length)],
    appendOnly: type === 'inner' && left.appendOnly && right.appendOnly,
  };
}

export function top(input, options) {
  const fields = options.ranked ? placeFields([...input.fields, ...fieldsOf('int53')]) : input.fields;
  const defaults = { partition: [], offset: 0, ranked: false, key: input.key, appendOnly: false };
  return { kind: 'top', from: [input], fields, ...defaults, ...options };
}

export function deadline(input, n: number, inclusive: boolean, time) {
  const fields = placeFields([
    ...input.fields,
    ...fieldsOf(input.fields[n].nullable ? 'boolean?' : 'boolean'),
  ]);
  return {
    kind: 'deadline',
    from: [input],
    fields,
    key: input.key,
    appendOnly: false,
    column: n,
    inclusive,
    time,
  };
}

export function planOf(name: string, last) {
  const order = [];
  const visit = (node) => order.includes(node) || (node.from.forEach(visit), order.push(node));
  visit(last);
  return {
    nodes: order.map(({ from, ...node }) => ({ ...node, inputs: from.map((input) => order.indexOf(input)) })),
    shape: { name, fields: last.fields, visible: last.fields.length, key: last.key },
    inputs: [...new Set(order.flatMap(({ topic }) => topic ?? []))],
    order: [],
    writtenOrder: 0,
  };
}

/** A table whose first column is its key, and random changes to it. */
export class RandomTable {
  readonly rows = new Map<number, Row>();

  constructor(
    private readonly random: (below: number) => number,
    private readonly keys: number,
    private readonly values: () => Row,
    private readonly appendOnly = false,
  ) {}

  change(): Weighted[] {
    const id = this.appendOnly ? this.rows.size : this.random(this.keys);
    const old = this.rows.get(id);
    const changes: Weighted[] = old ? [[-1, old]] : [];
    this.rows.delete(id);
    if (old && this.random(3) === 0) return changes;
    // Half of the updates keep most columns, as real ones do.
    const keeps = old && this.random(2) === 0;
    const row = [id, ...this.values()].map((value, n) => (keeps && this.random(4) > 0 ? old[n] : value));
    this.rows.set(id, row);
    return [...changes, [1, row]];
  }

  changes(most: number): Weighted[] {
    return Array.from({ length: this.random(most + 1) }, () => this.change()).flat();
  }
}
