import { OffsetForm } from '../../../core/src/connectors/offset-form.js';
import type { Connector, ConnectorContext } from '../../../core/src/public.js';
import {
  label,
  nested,
  parseOptions,
  period,
  type Duration,
  type SourceRef,
} from '../../../data/src/index.js';
import { damagedOffset } from '../damaged-offset.js';
import { callOfOne, positive } from '../../../core/src/connectors/feeder-options.js';
import { schemaOf } from '../source-schema.js';
import { FileRows } from './file-rows.js';
import { invalidFile } from './invalid-file.js';
import { OpenFile } from './open-file.js';
import { FILE_RULES, fileSettings, type FileOptions } from './options.js';
import { Replay, type ReplaySettings } from './replay.js';

export interface FileSourceOptions extends FileOptions {
  /** Writes each row when its time comes. Default: as fast as the source takes them. */
  readonly replay?: {
    /** Default: the source's watermark column. */
    readonly column?: string;
    /** With 60, an hour takes a minute. Default 1. */
    readonly speed?: number;
    /** The longest pause between two rows, in real time. */
    readonly maxWait?: Duration;
  };
}

const RULES = { ...FILE_RULES, replay: nested({ column: label, speed: positive, maxWait: period }) };

const OFFSET = new OffsetForm('file', 1);

/** Has the source check rows. A transaction whose function throws writes nothing. */
async function rehearse({ transaction, definitions }: ConnectorContext, rows: object[]): Promise<void> {
  const passed = new Error('The rows are valid.');
  await transaction((attempt) => {
    attempt.push(definitions[0].name, rows);
    throw passed;
  }).catch((error: unknown) => {
    if (error !== passed) throw error;
  });
}

/** An offset is a count of rows, and the size and digest of the file that they were counted in. */
async function rowsWritten(file: OpenFile, { resumeFrom, cluster }: ConnectorContext): Promise<number> {
  const offset = OFFSET.read(file.settings.owner, resumeFrom);
  if (offset === undefined) return 0;
  if (!/^\d+ \d+ \S+$/.test(offset)) throw damagedOffset(file.settings.owner, offset);
  const [rows, size, digest] = offset.split(' ');
  // What is appended to a last line that had no end becomes part of its row. A 0 is half of a UTF-16 line end.
  const seam = await file.read(Math.max(0, Number(size) - 1), 2);
  const isJoined = seam.length === 2 && !seam.some((byte) => byte === 0x0a || byte === 0x0d || byte === 0);
  if ((!isJoined || file.settings.format === 'arrow') && (await file.digest(Number(size))) === digest)
    return Number(rows);
  const anew = cluster
    ? 'give the connector another "name" to write all of this one'
    : 'remove the source and add it again';
  const reason = `it has changed, other than by gaining rows at its end, since ${rows} of its rows were written, so going on could repeat or skip some. Put it back, or ${anew}.`;
  throw invalidFile(file.settings, {}, reason);
}

async function feed(
  file: OpenFile,
  pace: ReplaySettings | undefined,
  context: ConnectorContext,
): Promise<void> {
  const { transaction, signal } = context;
  const schema = schemaOf(context.definitions[0]);
  const replay = pace && new Replay(file.settings.owner, schema, pace);
  const rows = new FileRows(file, schema);
  let written = await rowsWritten(file, context);
  await rows.check((each) => rehearse(context, each));
  const identity = `${file.size} ${await file.digest(file.size)}`;
  for await (const batch of rows.batches(written)) {
    for await (const part of replay?.paced(batch, signal) ?? [batch]) {
      signal.throwIfAborted();
      written += part.length;
      await rows.write(part, (each) =>
        transaction((commit) => commit.push(schema.name, each), OFFSET.write(`${written} ${identity}`)),
      );
    }
  }
}

/** Writes the rows of a CSV, JSON, JSON Lines or Arrow file as live changes, once it has checked them all, and stops. */
export function fileSource(source: SourceRef, options: FileSourceOptions): Connector {
  const owner = callOfOne('fileSource', source);
  const { replay, ...given } = parseOptions(owner, options, RULES);
  const settings = fileSettings(owner, given);
  return {
    name: settings.name,
    restart: settings.restart,
    sources: [source],
    async run(context) {
      const file = await OpenFile.open(settings, context.signal);
      try {
        await feed(file, replay, context);
      } finally {
        await file.close();
      }
    },
  };
}
