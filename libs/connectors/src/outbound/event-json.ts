import type { ChangeEvent } from '../../../core/src/public.js';

function valueJson(value: unknown): string {
  if (typeof value === 'bigint') return `"${value}"`;
  if (typeof value === 'number')
    return !Number.isFinite(value) ? `"${value}"` : Object.is(value, -0) ? '-0.0' : `${value}`;
  if (!ArrayBuffer.isView(value)) return JSON.stringify(value);
  return `"${Buffer.from(value.buffer, value.byteOffset, value.byteLength).toString('base64')}"`;
}

/** With each value as the wire protocol writes it. */
export function rowJson(row: Record<string, unknown>): string {
  const members = Object.entries(row).map(([name, value]) => `${JSON.stringify(name)}:${valueJson(value)}`);
  return `{${members.join()}}`;
}

export function eventJson(event: ChangeEvent): string {
  if (!('row' in event)) return JSON.stringify(event);
  const { type, topic, sequence, timestamp, key, position } = event;
  const head = JSON.stringify({ type, topic, sequence, timestamp, key, position }).slice(0, -1);
  const before = event.type === 'update' ? `,"before":${rowJson(event.before)}` : '';
  return `${head},"row":${rowJson(event.row)}${before}}`;
}
