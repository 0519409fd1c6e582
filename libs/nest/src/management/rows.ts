import type { Topic } from '../../../core/src/index.js';

type Column = Topic['schema']['columns'][number];
type Chunk = ReturnType<Topic['feed']['snapshot']>['runs'][number]['chunk'];

/** A page ends with the row that takes it past so many characters. */
const MAX_PAGE_LENGTH = 8 * 2 ** 20;

/** From the cell rather than a decoded row, in which the numbers of a `json` value would have been rounded. */
function valueOf({ type, lane, nullLane }: Column, chunk: Chunk, at: number): string {
  const cell = chunk[lane][at];
  if (cell === null || (nullLane > 0 && chunk[nullLane][at] !== 0)) return 'null';
  if (type.name === 'json') return cell as string;
  if (type.name === 'boolean') return String(cell !== 0);
  if (typeof cell === 'object') return `"${Buffer.from(cell).toString('base64')}"`;
  if (typeof cell !== 'number' || !Number.isFinite(cell)) return JSON.stringify(String(cell));
  return Object.is(cell, -0) ? '-0.0' : String(cell);
}

/** Some of a topic's current rows, as JSON with the wire's values. The others are not decoded. */
export function pageOf({ schema, feed, log }: Topic, offset: number, limit: number): string {
  const position = feed.changes.positionAfter(log.pointAt(log.sequence, log.offset));
  const labels = schema.columns.map(({ name }) => JSON.stringify(name));
  const rows: string[] = [];
  let [total, length] = [0, 0];
  for (const { chunk, start, end } of feed.snapshot(undefined).runs) {
    const first = start + Math.max(0, offset - total);
    for (let at = first; at < end && rows.length < limit && length < MAX_PAGE_LENGTH; at++) {
      const row = `{${schema.columns.map((column, n) => `${labels[n]}:${valueOf(column, chunk, at)}`).join()}}`;
      rows.push(row);
      length += row.length;
    }
    total += end - start;
  }
  const columns = schema.spec.columns.slice(0, schema.spec.visible).map(({ name, type }) => {
    return { name, type: type.replace('int53', 'int') };
  });
  return `{"position":${JSON.stringify(position)},"total":${total},"columns":${JSON.stringify(columns)},"rows":[${rows.join()}]}`;
}
