import type { Topic } from '../../../core/src/index.js';
import { ranked } from './ranking.js';

type Column = Topic['schema']['columns'][number];
type Runs = ReturnType<Topic['feed']['snapshot']>['runs'];
type Chunk = Runs[number]['chunk'];
type Place = readonly [chunk: Chunk, at: number];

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

function placesAsHeld(runs: Runs, offset: number, limit: number): Place[] {
  const places: Place[] = [];
  let passed = 0;
  for (const { chunk, start, end } of runs) {
    for (let at = start + Math.max(0, offset - passed); at < end && places.length < limit; at++)
      places.push([chunk, at]);
    passed += end - start;
  }
  return places;
}

/** Some of a topic's current rows, as JSON with the wire's values. The others are neither decoded nor sorted. */
export async function pageOf(topic: Topic, offset: number, limit: number): Promise<string> {
  const { schema, feed, log } = topic;
  const position = feed.changes.positionAfter(log.pointAt(log.sequence, log.offset));
  const { runs } = feed.snapshot(undefined, false);
  const total = runs.reduce((sum, { start, end }) => sum + end - start, 0);
  const order = topic.original.order?.compare;
  let places;
  if (order && total > 0) {
    // Only a table has an order, and all its pages but the last are full.
    const size = runs[0].end;
    const chunkOf = (row: number): Chunk => runs[Math.floor(row / size)].chunk;
    const compare = (a: number, b: number): number => order(chunkOf(a), a % size, chunkOf(b), b % size);
    places = (await ranked(total, offset, offset + limit, compare)).map((row): Place => [
      chunkOf(row),
      row % size,
    ]);
  } else places = placesAsHeld(runs, offset, limit);

  const labels = schema.columns.map(({ name }) => JSON.stringify(name));
  const rows: string[] = [];
  let length = 0;
  for (const [chunk, at] of places) {
    const row = `{${schema.columns.map((column, n) => `${labels[n]}:${valueOf(column, chunk, at)}`).join()}}`;
    rows.push(row);
    if ((length += row.length) >= MAX_PAGE_LENGTH) break;
  }
  const columns = schema.spec.columns.slice(0, schema.spec.visible).map(({ name, type }) => {
    return { name, type: type.replace('int53', 'int') };
  });
  return `{"position":${JSON.stringify(position)},"total":${total},"columns":${JSON.stringify(columns)},"rows":[${rows.join()}]}`;
}
