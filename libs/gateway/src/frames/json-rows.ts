import {
  compile,
  KIND_MASK,
  numbered,
  type Chunk,
  type Column,
  type Run,
  type Schema,
} from '../../../data/src/index.js';

type KeyReader = (chunk: Chunk, at: number) => string;

/** Gives each of a run's changes as JSON, with a comma before it. */
export type RowWriter = (run: Run, keyAt: KeyReader | undefined) => string;

const MAX_WRITERS = 256;
/** By the kind of a change, and last for a snapshot's row. */
const TYPES = ['insert', 'update', 'delete', 'snapshot'];
/** Where JSON needs no escape, quotes alone are several times as fast as `JSON.stringify`. */
const NEEDS_ESCAPE = /[^ !#-[\]-\ud7ff]/;

const VALUES = {
  text: (text: string) => (NEEDS_ESCAPE.test(text) ? JSON.stringify(text) : `"${text}"`),
  float: (value: number) =>
    !Number.isFinite(value) ? `"${value}"` : Object.is(value, -0) ? '-0.0' : `${value}`,
  base64: ({ buffer, byteOffset, length }: Uint8Array) =>
    Buffer.from(buffer, byteOffset, length).toString('base64'),
};

function valueCode({ type, lane, nullLane, nullable }: Column): string {
  const cell = `chunk[${lane}][at]`;
  let code = cell;
  if (type.name === 'boolean') code = `(${cell} !== 0 ? 'true' : 'false')`;
  else if (type.name === 'text') code = `text(${cell})`;
  else if (type.name === 'bytes') code = `'"' + base64(${cell}) + '"'`;
  else if (type.lane.startsWith('float')) code = `float(${cell})`;
  else if (['bigint', 'numeric', 'uuid'].includes(type.name)) code = `'"' + ${cell} + '"'`;
  if (!nullable) return code;
  return `(${nullLane > 0 ? `chunk[${nullLane}][at] !== 0` : `${cell} === null`} ? 'null' : ${code})`;
}

function compileWriter({ keyed }: Schema, columns: readonly Column[], asArrays: boolean): RowWriter {
  const heads = TYPES.map((type) =>
    asArrays ? `,["${type[0]}",${keyed ? '' : 'null'}` : `,{"type":"${type}"${keyed ? ',"key":' : ''}`,
  );
  const leads = columns.map(({ name }, n) =>
    asArrays ? ',' : `${n === 0 ? ',"row":{' : ','}${JSON.stringify(name)}:`,
  );
  const cells = columns.map((column, n) => `lead${n} + ${valueCode(column)}`);
  return compile(
    { ...VALUES, ...numbered('lead', leads), heads, tail: asArrays ? ']' : '}}' },
    `return ({ chunk, start, end, snapshot }, keyAt) => {
      let json = '';
      for (let at = start; at < end; at++) {
        json += heads[snapshot ? 3 : chunk[0][at] & ${KIND_MASK}] ${keyed ? '+ text(keyAt(chunk, at))' : ''};
        ${cells.map((cell) => `json += ${cell};`).join('\n')}
        json += tail;
      }
      return json;
    };`,
  );
}

const writers = new WeakMap<Schema, Map<string, RowWriter>>();

/** Every tenant with the same columns shares one, so that V8 optimises it once. */
export function rowWriter(schema: Schema, columns: readonly Column[], asArrays: boolean): RowWriter {
  const known = writers.get(schema) ?? new Map<string, RowWriter>();
  const key = `${asArrays} ${columns.map(({ lane }) => lane).join()}`;
  const writer = known.get(key) ?? compileWriter(schema, columns, asArrays);
  if (known.size >= MAX_WRITERS) known.clear();
  writers.set(schema, known.set(key, writer));
  return writer;
}
