import { runInNewContext } from 'node:vm';
import { RecordBatchReader, type RecordBatch } from 'apache-arrow';
import { checkArrow, toError, type Offer, type WireChange } from '../../../core/src/index.js';
import { jsonItems, ndjsonItems } from './json-items.js';
import { refusal } from './refusal.js';

type Format = 'json' | 'ndjson' | 'arrow';
type Op = WireChange['op'] | 'changes';

/** None is a type that a page can post to another origin without that origin's leave. */
const FORMATS = new Map<string, Format>([
  ['application/json', 'json'],
  ['application/x-ndjson', 'ndjson'],
  ['application/jsonl', 'ndjson'],
  ['application/vnd.apache.arrow.stream', 'arrow'],
  ['application/vnd.apache.arrow.file', 'arrow'],
]);

/** Milliseconds for reading Arrow's headers, and as many again for each 8 MiB of a body. */
const HEADER_TIME = 1000;

function formatOf(contentType = ''): Format {
  const [type, ...parameters] = contentType.split(';').map((part) => part.trim().toLowerCase());
  const format = FORMATS.get(type);
  if (!format)
    throw refusal(
      415,
      'UNSUPPORTED_MEDIA_TYPE',
      `Content-Type must be one of ${[...FORMATS.keys()].join(', ')}.`,
    );
  if (parameters.some((each) => /^charset=(?!"?utf-?8"?$)/.test(each)))
    throw refusal(415, 'UNSUPPORTED_MEDIA_TYPE', 'The charset must be UTF-8.');
  return format;
}

function opOf(url: string): Op {
  const given = new URLSearchParams(/\?(.*)/.exec(url)?.[1]).getAll('op');
  const op = given.length === 0 ? 'push' : given.join();
  if (op === 'push' || op === 'delete' || op === 'changes') return op;
  throw refusal(400, 'INVALID_OPTION', 'The parameter "op" must be push, delete or changes.');
}

function textOf(body: Buffer): string {
  try {
    return new TextDecoder('utf-8', { fatal: true }).decode(body);
  } catch {
    throw refusal(400, 'INVALID_BODY', 'The body is not UTF-8.');
  }
}

function changeOf(item: unknown, row: number): WireChange {
  const [op, ...others] = typeof item === 'object' && item !== null ? Object.keys(item) : [];
  if ((op === 'push' || op === 'delete') && others.length === 0)
    return { op, row: (item as Record<string, unknown>)[op] };
  throw refusal(400, 'INVALID_BODY', `Row ${row}: a change is {"push": row} or {"delete": key}.`, { row });
}

function* changesOf(slices: Iterable<unknown[]>, op: Op): Generator<WireChange> {
  let row = 0;
  for (const items of slices) {
    const end = row + items.length;
    for (const item of items) {
      const change = op === 'changes' ? changeOf(item, row) : { op, row: item };
      yield ++row === end ? { ...change, endsPiece: true } : change;
    }
  }
}

function readBatches(body: Buffer): RecordBatch[] {
  // A copy is aligned, and of this realm: Arrow reads nothing from an array of another.
  const bytes = new Uint8Array(body);
  const check = checkArrow(bytes.length);
  let step = check.next();
  while (!step.done) step = check.next(bytes.subarray(step.value.start, step.value.end));
  const { hasFooter, streams } = step.value;
  const parts = hasFooter ? [bytes] : streams.map(({ start, end }) => bytes.subarray(start, end));
  const batches = parts.flatMap((part) => [...RecordBatchReader.from(part)]);
  if (batches.reduce((rows, { numRows }) => rows + numRows, 0) > body.length * 8)
    throw new Error('it claims more rows than it has bits');
  return batches;
}

/**
 * Headers that pass the check can still be slow, as when thousands of fields share one long name. Usual ones take
 * milliseconds, and a script's time-out is the one way to cut a synchronous call short.
 */
function batchesOf(body: Buffer): RecordBatch[] {
  const timeout = Math.ceil(HEADER_TIME * (1 + body.length / 2 ** 23));
  try {
    return runInNewContext('read()', { read: () => readBatches(body) }, { timeout }) as RecordBatch[];
  } catch (error) {
    const isEndless = (error as { code?: unknown }).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT';
    const reason = isEndless
      ? `its headers had not ended after ${timeout} ms`
      : toError(error).message.replace(/\.$/, '');
    throw refusal(400, 'INVALID_BODY', `The body cannot be read as Arrow IPC: ${reason}.`);
  }
}

/** Gives what stages a request's body, or refuses the request before that is read. */
export function decoderFor(
  url: string,
  contentType: string | undefined,
): (body: Buffer, offer: Offer) => void {
  const format = formatOf(contentType);
  const op = opOf(url);
  if (format !== 'arrow') {
    const itemsOf = format === 'json' ? jsonItems : ndjsonItems;
    return (body, offer) => offer.addChanges(changesOf(itemsOf(textOf(body)), op));
  }
  if (op === 'changes') throw refusal(400, 'INVALID_OPTION', 'With Arrow, "op" must be push or delete.');
  return (body, offer) => batchesOf(body).forEach((batch) => offer.addArrow(op, batch));
}
