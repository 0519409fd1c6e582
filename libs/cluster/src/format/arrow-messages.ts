// The two messages of a stream, as Arrow's Schema.fbs and Message.fbs define them. Numbers of fields are theirs.
import { MAX_COLUMNS, type Column, type Schema } from '../../../data/src/index.js';
import { buildFlatbuffer, FlatReader, type FlatValue, type Refuse } from './arrow-flatbuffer.js';

/** Each message begins with this word and its length. A length of 0 is the end mark. */
export const CONTINUATION = -1;
export const PREFIX_BYTES = 8;
/** A node is (length, NULL count) and a buffer (offset, length), in 64 bits each. */
export const PAIR_BYTES = 16;

const V5 = 4;
const SCHEMA = 1;
const RECORD_BATCH = 3;
const [INT, FLOAT, BINARY, UTF8, BOOL] = [2, 3, 4, 5, 6];

const TYPE_KEY = 'ringside:type';
const KEY_KEY = 'ringside:key';
const ENCODING_KEY = 'ringside:encoding';
const UTF16 = 'utf-16le';

/** A view's hidden columns come on top of those that it may declare. */
const MAX_FIELDS = 16 * MAX_COLUMNS;
const MAX_METADATA = 32;

/** How values lie in Arrow's buffers. */
const FORMS = {
  uint8: { id: INT, bits: 8 },
  int16: { id: INT, bits: 16 },
  int32: { id: INT, bits: 32 },
  int64: { id: INT, bits: 64 },
  float32: { id: FLOAT, bits: 32 },
  float64: { id: FLOAT, bits: 64 },
  bool: { id: BOOL, bits: 1 },
  utf8: { id: UTF8, bits: 0 },
  binary: { id: BINARY, bits: 0 },
  utf16: { id: BINARY, bits: 0 },
};
export type Form = keyof typeof FORMS;

export interface Field {
  readonly name: string;
  /** Ringside's type, without `?`. */
  readonly type: string;
  readonly nullable: boolean;
  readonly key: boolean;
  readonly form: Form;
  /** Of one value, or 0 if values vary in length. */
  readonly bits: number;
}

export function fieldOf(schema: Schema, column: Column, utf16 = false): Field {
  const { name, lane, precision, scale } = column.type;
  const varying = name === 'bytes' ? 'binary' : utf16 ? 'utf16' : 'utf8';
  const form = lane === 'object' ? varying : name === 'boolean' ? 'bool' : lane;
  return {
    name: column.name,
    type: precision === undefined ? name : `${name}(${precision},${scale})`,
    nullable: column.nullable,
    key: schema.key.includes(column),
    form,
    bits: FORMS[form].bits,
  };
}

export const KIND_FIELD: Field = {
  name: '$kind',
  type: 'kind',
  nullable: false,
  key: false,
  form: 'uint8',
  bits: 8,
};

/** Validity, then offsets if values vary in length, then values. */
const buffersOf = ({ bits }: Field): number => (bits === 0 ? 3 : 2);

const scalar = (size: 1 | 2 | 4, value: number) => ({ size, value });

function fieldTable({ name, type, nullable, key, form, bits }: Field): FlatValue {
  const { id } = FORMS[form];
  const metadata = [[TYPE_KEY, type]];
  if (key) metadata.push([KEY_KEY, 'true']);
  if (form === 'utf16') metadata.push([ENCODING_KEY, UTF16]);
  const integer = [scalar(4, bits), scalar(1, Number(form !== 'uint8'))];
  return {
    fields: [
      name,
      scalar(1, Number(nullable)),
      scalar(1, id),
      { fields: id === INT ? integer : id === FLOAT ? [scalar(2, bits / 32)] : [] },
      undefined,
      { items: [] },
      { items: metadata.map((fields) => ({ fields })) },
    ],
  };
}

//  a record batch's message, after its prefix
//  0      4        16                         36       48                       68
//  ┌──────┬────────┬──────────────────────────┬────────┬────────────────────────┬───────┬─────────┐
//  │ root │ vtable │ Message: body length @24 │ vtable │ RecordBatch: rows @56  │ nodes │ buffers │
//  └──────┴────────┴──────────────────────────┴────────┴────────────────────────┴───────┴─────────┘
const NODES = 72;

/** All of a stream that comes before its body, and the places in it that each batch fills in. */
export interface Head {
  readonly bytes: Buffer;
  readonly bodyLengthAt: number;
  readonly rowsAt: number;
  readonly nodesAt: number;
  readonly buffersAt: number;
}

export function buildHead(fields: readonly Field[]): Head {
  const schema = buildFlatbuffer({
    fields: [scalar(2, V5), scalar(1, SCHEMA), { fields: [undefined, { items: fields.map(fieldTable) }] }],
  });
  const bufferCount = fields.reduce((sum, field) => sum + buffersOf(field), 0);
  const buffers = NODES + fields.length * PAIR_BYTES + 8;
  const batch = Buffer.alloc(buffers + bufferCount * PAIR_BYTES);
  const shorts = (at: number, ...values: number[]) =>
    values.forEach((value, n) => batch.writeUInt16LE(value, at + n * 2));
  const pointer = (at: number, to: number) => batch.writeUInt32LE(to - at, at);
  pointer(0, 16);
  shorts(4, 12, 20, 4, 6, 16, 8);
  shorts(16, 16 - 4, 0, V5, RECORD_BATCH);
  pointer(32, 48);
  shorts(36, 10, 20, 8, 4, 16);
  shorts(48, 48 - 36);
  pointer(52, NODES - 4);
  pointer(64, buffers - 4);
  batch.writeUInt32LE(fields.length, NODES - 4);
  batch.writeUInt32LE(bufferCount, buffers - 4);

  const prefix = ({ length }: Buffer) => new Uint8Array(Int32Array.of(CONTINUATION, length).buffer);
  const at = schema.length + 2 * PREFIX_BYTES;
  return {
    bytes: Buffer.concat([prefix(schema), schema, prefix(batch), batch]),
    bodyLengthAt: at + 24,
    rowsAt: at + 56,
    nodesAt: at + NODES,
    buffersAt: at + buffers,
  };
}

/** Where the message that begins at `at` ends, apart from its body. */
export function messageEnd(view: DataView, at: number, refuse: Refuse): number {
  if (at + PREFIX_BYTES > view.byteLength) refuse('they are cut short');
  if (view.getInt32(at, true) !== CONTINUATION) refuse('they are not an Arrow IPC stream');
  const end = at + PREFIX_BYTES + view.getUint32(at + 4, true);
  return end > view.byteLength ? refuse('they are cut short') : end;
}

function openMessage(view: DataView, at: number, type: number, refuse: Refuse) {
  const reader = new FlatReader(view, at + PREFIX_BYTES, messageEnd(view, at, refuse), refuse);
  const message = reader.follow(at + PREFIX_BYTES);
  if (reader.scalar(message, 0, 2) !== V5) refuse('their Arrow metadata is not of version 5');
  if (reader.scalar(message, 1, 1) !== type) refuse('they are not a schema followed by a record batch');
  return { reader, header: reader.child(message, 2), bodyLength: reader.scalar(message, 3, 8) };
}

function readForm(reader: FlatReader, field: number, encoding: string | undefined): string | undefined {
  const id = reader.scalar(field, 2, 1);
  const type = reader.child(field, 3);
  const isDictionary = reader.child(field, 4) !== 0;
  if (isDictionary) return undefined;
  if (encoding !== undefined) return id === BINARY && encoding === UTF16 ? 'utf16' : undefined;
  if (id === INT) return `${reader.scalar(type, 1, 1) ? '' : 'u'}int${reader.scalar(type, 0, 4)}`;
  if (id === FLOAT) return `float${reader.scalar(type, 0, 2) * 32}`;
  return id === BOOL ? 'bool' : id === UTF8 ? 'utf8' : id === BINARY ? 'binary' : undefined;
}

export function readFields(view: DataView, refuse: Refuse): Field[] {
  const { reader, header } = openMessage(view, 0, SCHEMA, refuse);
  if (reader.scalar(header, 0, 2) !== 0) refuse('they are big-endian');
  return reader.tables(header, 1, MAX_FIELDS).map((field) => {
    const name = reader.text(field, 0);
    const metadata = new Map(
      reader.tables(field, 6, MAX_METADATA).map((pair) => [reader.text(pair, 0), reader.text(pair, 1)]),
    );
    const form = readForm(reader, field, metadata.get(ENCODING_KEY)) as Form | undefined;
    if (!form || !Object.hasOwn(FORMS, form))
      refuse(`column "${name}" has an unknown Arrow type or encoding`);
    return {
      name,
      type: metadata.get(TYPE_KEY) ?? refuse(`column "${name}" has no Ringside type`),
      nullable: reader.scalar(field, 1, 1) !== 0,
      key: metadata.has(KEY_KEY),
      form,
      bits: FORMS[form].bits,
    };
  });
}

/** Where a field's buffers begin in the stream. Each is long enough for the batch's rows. */
export interface Extent {
  /** 0 if there is no NULL. */
  readonly validity: number;
  readonly offsets: number;
  readonly values: number;
  readonly valueBytes: number;
}

/** Reads the rest of the stream, from the record batch at `at`. */
export function readBatch(
  view: DataView,
  at: number,
  fields: readonly Field[],
  refuse: Refuse,
): { rows: number; extents: Extent[] } {
  const { reader, header, bodyLength } = openMessage(view, at, RECORD_BATCH, refuse);
  const body = reader.end;
  if (messageEnd(view, body + bodyLength, refuse) !== body + bodyLength + PREFIX_BYTES)
    refuse('their record batch is not followed by the end mark');
  if (body + bodyLength + PREFIX_BYTES !== view.byteLength) refuse('there are bytes after their end mark');
  if (reader.child(header, 3) !== 0) refuse('they are compressed');
  const rows = reader.scalar(header, 0, 8);
  const nodes = reader.child(header, 1);
  const buffers = reader.child(header, 2);
  let bufferCount = 0;
  for (const field of fields) bufferCount += buffersOf(field);
  if (reader.count(nodes, PAIR_BYTES) !== fields.length || reader.count(buffers, PAIR_BYTES) !== bufferCount)
    refuse('their record batch does not match their schema');

  let pair = buffers + 4;
  let end = 0;
  let length = 0;
  // Buffers may not overlap, so what is decoded is in proportion to what was stored.
  const next = ({ name }: Field, least: number): number => {
    const offset = reader.long(pair);
    length = reader.long(pair + 8);
    pair += PAIR_BYTES;
    if (offset < end || length < least || offset + length > bodyLength)
      refuse(`a buffer of column "${name}" is misplaced or too short`);
    end = offset + length;
    return body + offset;
  };
  const extents = fields.map((field, n) => {
    const node = nodes + 4 + n * PAIR_BYTES;
    const nulls = reader.long(node + 8);
    if (reader.long(node) !== rows || nulls > rows) refuse(`column "${field.name}" has the wrong length`);
    const validity = next(field, nulls > 0 ? rows / 8 : 0);
    const offsets = field.bits === 0 ? next(field, rows > 0 ? (rows + 1) * 4 : 0) : 0;
    const values = next(field, (rows * field.bits) / 8);
    return { validity: nulls > 0 ? validity : 0, offsets, values, valueBytes: length };
  });
  return { rows, extents };
}
