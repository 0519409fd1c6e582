import type { ChangeEvent } from '../../../core/src/public.js';
import {
  badWrite,
  digitsOf,
  parseExactJson,
  preview,
  type Schema,
  type WireChange,
} from '../../../data/src/index.js';

/** So much of a message is held as rows at a time. Parsed JSON may take twenty times the room of its text. */
const PIECE_CHARACTERS = 2 ** 18;

/** `kind` names the field that is set, in a message that has been received. */
interface Value {
  readonly kind?: Exclude<keyof Value, 'kind'>;
  readonly boolValue?: boolean;
  readonly numberValue?: number;
  readonly int64Value?: string;
  readonly stringValue?: string;
  readonly bytesValue?: Uint8Array;
  readonly jsonValue?: string;
}

interface Row {
  readonly values?: Readonly<Record<string, Value | null>>;
}

export interface WriteRequest {
  readonly source?: string;
  readonly changes: readonly { readonly op?: WireChange['op']; readonly push?: Row; readonly delete?: Row }[];
}

function readValue(schema: Schema, row: number, column: string, value: Value | null): unknown {
  if (!value?.kind) return null;
  const { int64Value, jsonValue } = value;
  if (int64Value !== undefined) return digitsOf(int64Value);
  if (jsonValue === undefined) return value[value.kind];
  try {
    return parseExactJson(jsonValue);
  } catch {
    throw badWrite(schema, { row, column }, `expected JSON text, not ${preview(jsonValue)}.`);
  }
}

export function* changesOf(schema: Schema, { changes }: WriteRequest): Generator<WireChange> {
  let characters = 0;
  for (const [row, change] of changes.entries()) {
    const { op } = change;
    if (!op) throw badWrite(schema, { row }, 'a change needs "push" or "delete".');
    const values = Object.entries(change[op]?.values ?? {});
    for (const [name, value] of values) characters += name.length + (value?.jsonValue?.length ?? 0);
    const endsPiece = characters > PIECE_CHARACTERS;
    if (endsPiece) characters = 0;
    yield {
      op,
      row: Object.fromEntries(values.map(([name, value]) => [name, readValue(schema, row, name, value)])),
      endsPiece,
    };
  }
}

function valueMessage(value: unknown): Value {
  if (value === null) return {};
  if (typeof value === 'boolean') return { boolValue: value };
  if (typeof value === 'number') return { numberValue: value };
  if (typeof value === 'bigint') return { int64Value: String(value) };
  if (typeof value === 'string') return { stringValue: value };
  return ArrayBuffer.isView(value)
    ? { bytesValue: value as Uint8Array }
    : { jsonValue: JSON.stringify(value) };
}

function rowMessage(row: Record<string, unknown>): Row {
  return {
    values: Object.fromEntries(Object.entries(row).map(([name, value]) => [name, valueMessage(value)])),
  };
}

export function eventMessage(event: ChangeEvent): object {
  const type = event.type.toUpperCase();
  if (!('row' in event)) return { ...event, type };
  const { topic, sequence, timestamp, key, position } = event;
  const before = event.type === 'update' ? rowMessage(event.before) : undefined;
  return { type, topic, sequence, timestamp, key, position, row: rowMessage(event.row), before };
}
