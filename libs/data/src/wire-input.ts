import { badWrite } from './bad-row.js';
import { preview, RingsideError, tagOf } from './errors.js';
import { MAX_NESTING } from './limits.js';
import type { Column, Schema } from './schema.js';

/** A double keeps any 15 digits, so text without a match has no number that parsing could change. */
const MAY_ROUND = /\d[\d.]{15}|\d[eE][+-]?\d{3}/;
const NOT_FINITE = ['NaN', 'Infinity', '-Infinity'];
/** Each costs a chunk of its own. */
const MAX_RUNS = 65_536;

/** The digits of a number, until its column is known. They are boxed, which nothing else from JSON is. */
export function digitsOf(text: string): object {
  return Object(text) as object;
}

function unboxed(value: unknown): string | undefined {
  return typeof value === 'object' && tagOf(value) === 'String'
    ? (value as { valueOf(): string }).valueOf()
    : undefined;
}

/** The index after the quote that closes a string whose contents begin at `from`. */
export function endOfString(json: string, from: number): number {
  let at = from;
  while (at < json.length && json[at] !== '"') at += json[at] === '\\' ? 2 : 1;
  return at + 1;
}

/** Puts each number that parsing might change in a string, after `mark`. It gives `undefined` if there is none. */
function withMarkedNumbers(json: string, mark: string): string | undefined {
  const token = /"|-?\d[\d.eE+-]*/g;
  let marked = '';
  let copied = 0;
  for (let match; (match = token.exec(json));) {
    const [text] = match;
    if (text === '"') token.lastIndex = endOfString(json, token.lastIndex);
    else if (MAY_ROUND.test(text) && (String(+text) !== text || Math.abs(+text) > Number.MAX_SAFE_INTEGER)) {
      marked += `${json.slice(copied, match.index)}"${mark}${text}"`;
      copied = token.lastIndex;
    }
  }
  return copied > 0 ? marked + json.slice(copied) : undefined;
}

/** A reviver would do this by recursion, and overflow the stack on a value that nests deep. */
function withDigits(whole: unknown, mark: string): unknown {
  const root = { whole };
  const pending: Record<string, unknown>[] = [root];
  for (let members; (members = pending.pop());) {
    for (const name of Array.isArray(members) ? members.keys() : Object.keys(members)) {
      const value = members[name];
      if (typeof value === 'object' && value !== null) pending.push(value as Record<string, unknown>);
      else if (typeof value === 'string' && value.startsWith(mark))
        members[name] = digitsOf(value.slice(mark.length));
    }
  }
  return root.whole;
}

/** As `JSON.parse`, but a number that it might change is kept as its digits, for `wireRowReader` to read. */
export function parseExactJson(json: string): unknown {
  if (!MAY_ROUND.test(json)) return JSON.parse(json);
  // 48 random bits, which no sender can guess. More would only lengthen each number.
  const mark = crypto.randomUUID().slice(-12);
  const marked = withMarkedNumbers(json, mark);
  if (marked === undefined) return JSON.parse(json);
  // It throws for a number that is malformed, or that stands for a key. As a string either would pass.
  JSON.parse(json);
  return withDigits(JSON.parse(marked), mark);
}

type Refuse = (reason: string) => never;

function fromBase64(text: string, refuse: Refuse): Uint8Array {
  let binary: string;
  try {
    binary = atob(text);
  } catch {
    return refuse(`expected base64, not ${preview(text)}.`);
  }
  const bytes = new Uint8Array(binary.length);
  for (let at = 0; at < bytes.length; at++) bytes[at] = binary.charCodeAt(at);
  return bytes;
}

/** A fraction becomes the nearest double, as it does for every reader of JSON. A whole number must stay itself. */
function inJson(value: unknown, refuse: Refuse, depth = 0): unknown {
  if (typeof value !== 'object' || value === null || depth > MAX_NESTING) return value;
  const digits = unboxed(value);
  if (digits !== undefined) {
    const number = Number(digits);
    if (/^-?\d+$/.test(digits) ? String(number) === digits : Number.isFinite(number)) return number;
    return refuse(`a JSON value cannot hold the number ${preview(digits)} exactly. Send it as a string.`);
  }
  if (ArrayBuffer.isView(value)) return value;
  const members = value as Record<string, unknown>;
  for (const name of Object.keys(members)) members[name] = inJson(members[name], refuse, depth + 1);
  return value;
}

function fromDigits({ type }: Column, digits: string, refuse: Refuse): unknown {
  if (type.name === 'bigint' || type.name === 'numeric') return digits;
  const number = Number(digits);
  const fits = type.lane.startsWith('float')
    ? Number.isFinite(number)
    : type.lane.startsWith('int') && /^-?\d{1,15}(\.0+)?$/.test(digits);
  return fits ? number : refuse(`expected ${type.expected}, not the number ${digits.slice(0, 40)}.`);
}

function fromWire(column: Column, value: unknown, refuse: Refuse): unknown {
  const type = column.type.name;
  if (type === 'json') return inJson(value, refuse);
  const digits = unboxed(value);
  if (digits !== undefined) return fromDigits(column, digits, refuse);
  if (typeof value !== 'string') return value;
  if (type === 'bytes') return fromBase64(value, refuse);
  return (type === 'real' || type === 'double') && NOT_FINITE.includes(value) ? Number(value) : value;
}

/** Changes a parsed row, in place, to what a write takes. What is wrong in other ways is left for the write to refuse. */
export function wireRowReader(schema: Schema): (row: unknown, number: number) => unknown {
  return (given, row) => {
    if (typeof given !== 'object' || given === null) return given;
    const values = given as Record<string, unknown>;
    for (const column of schema.columns) {
      const { name } = column;
      const value = values[name];
      if (typeof value === 'number' || !Object.hasOwn(values, name)) continue;
      values[name] = fromWire(column, value, (reason) => {
        throw badWrite(schema, { row, column: name }, reason);
      });
    }
    return given;
  };
}

export interface WireChange {
  readonly op: 'push' | 'delete';
  readonly row: unknown;
  /** It is the last of some that were parsed together. They are written at once, so that they can be let go. */
  readonly endsPiece?: boolean;
}

/** Calls `write`, whose rows are counted from `first` in what it throws. */
export function countingFrom<T>(first: number, write: () => T): T {
  try {
    return write();
  } catch (error) {
    if (!(error instanceof RingsideError) || typeof error.details.row !== 'number') throw error;
    const row = first + error.details.row;
    const message = error.message.replace(/, row \d+/, `, row ${row}`);
    throw new RingsideError(error.code, message, { ...error.details, row });
  }
}

/** Hands `write` each run of pushes or of deletes, in order, as a write takes them. `endsPiece` cuts a run. */
export function writeRuns(
  schema: Schema,
  changes: Iterable<WireChange>,
  write: (op: WireChange['op'], rows: unknown[]) => void,
): void {
  const read = wireRowReader(schema);
  let op: WireChange['op'] | undefined;
  let rows: unknown[] = [];
  let first = 0;
  let runs = 0;
  const flush = (): void => {
    if (rows.length > 0) countingFrom(first, () => write(op as WireChange['op'], rows));
    first += rows.length;
    rows = [];
  };
  for (const change of changes) {
    if (change.op !== op) flush();
    if (change.op !== op && ++runs > MAX_RUNS) {
      const message = `Source "${schema.name}": a commit may have at most ${MAX_RUNS} runs of pushes or of deletes. Split it. Nothing was written.`;
      throw new RingsideError('LIMIT_EXCEEDED', message, { source: schema.name });
    }
    op = change.op;
    rows.push(read(change.row, first + rows.length));
    if (change.endsPiece) flush();
  }
  flush();
}
