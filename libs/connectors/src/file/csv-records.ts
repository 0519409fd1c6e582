import type * as Csv from 'csv-parse';
import type * as CsvSync from 'csv-parse/sync';
import { MAX_ROW_BYTES } from '../../../data/src/index.js';
import { loadPeer } from '../../../core/src/peer.js';
import type { ColumnNames, FileRecord } from './column-names.js';
import { invalidFile } from './invalid-file.js';
import { lineBreaksIn, type OpenFile } from './open-file.js';
import type { FileSettings } from './options.js';

const DELIMITERS = [',', ';', '\t', '|'];
/** The header is sought within so many lines and characters. */
const HEAD_LINES = 50;
const HEAD_LENGTH = 128 * 1024;

interface Header {
  readonly delimiter: string;
  readonly names: readonly string[];
  readonly line: number;
  /** The index of its first character. */
  readonly start: number;
}

function dialect({ quote = '"' }: FileSettings, delimiter: string): Csv.Options {
  return {
    delimiter,
    quote,
    escape: quote,
    trim: true,
    record_delimiter: ['\r\n', '\n', '\r'],
    relax_column_count: true,
    max_record_size: MAX_ROW_BYTES,
  };
}

/** The first line, and the delimiter, that give the most of the source's columns. */
function findHeader(head: string, settings: FileSettings, columns: ColumnNames): Header {
  const { parse } = loadPeer<typeof CsvSync>(settings.owner, 'csv-parse/sync', 'csv-parse');
  const firstRecord = (start: number, delimiter: string): string[] => {
    try {
      return parse(head.slice(start), { ...dialect(settings, delimiter), to: 1 })[0] ?? [];
    } catch {
      // A title need not be valid CSV, and nor need the header with the wrong delimiter.
      return [];
    }
  };
  const declared = /^sep=(.)[\r\n]/i.exec(head)?.[1];
  const given = settings.delimiter ?? declared;
  const delimiters = given === undefined ? DELIMITERS : [given];
  const starts = [0, ...Array.from(head.matchAll(/\r\n?|\n/g), (end) => end.index + end[0].length)];
  const { header } = settings;
  if (header) {
    const line = declared ? 2 : 1;
    const start = starts[line - 1];
    const filled = start + head.slice(start).search(/[^\r\n]|$/);
    const fitting = delimiters.filter((each) => firstRecord(filled, each).length === header.length);
    if (fitting.length > 1 && header.length > 1)
      throw invalidFile(
        settings,
        { line, option: 'delimiter' },
        'more than one delimiter fits. Set option "delimiter".',
      );
    return { delimiter: fitting[0] ?? delimiters[0], names: header, line, start };
  }
  let best: Header | undefined;
  let most = 0;
  for (const [index, start] of starts.slice(0, HEAD_LINES).entries()) {
    for (const delimiter of delimiters) {
      const names = firstRecord(start, delimiter);
      const score = columns.score(names);
      if (score > most) [best, most] = [{ delimiter, names, line: index + 1, start }, score];
    }
    if (most === columns.all.length) break;
  }
  if (best) return best;
  if (head.trim() === '') throw invalidFile(settings, {}, 'it is empty, without even a header.');
  if (head.includes('\0'))
    throw invalidFile(
      settings,
      { option: 'encoding' },
      'it is not text, or is UTF-16 without a byte order mark. Set option "encoding", such as "utf-16le".',
    );
  const reason = `none of its first ${HEAD_LINES} lines is a header with any of the columns ${columns.all.join(', ')}. Set option "columns" if it has other names for them, "header" if it has no header, or "delimiter".`;
  throw invalidFile(settings, { line: 1, option: 'columns' }, reason);
}

function syntaxError(settings: FileSettings, line: number, { code, message }: Csv.CsvError): Error {
  if (code === 'CSV_MAX_RECORD_SIZE')
    return invalidFile(
      settings,
      { line },
      'the row is longer than 16 MiB. A quote may not have been closed.',
    );
  if (!/QUOTE/.test(code)) return invalidFile(settings, { line }, message);
  const fault =
    code === 'CSV_QUOTE_NOT_CLOSED' ? 'a quote is never closed' : 'a quote is in the middle of a field';
  const reason = `${fault}. Put the field in quotes and double those within it or, if quotes are only text in this file, set option "quote" to false.`;
  return invalidFile(settings, { line, option: 'quote' }, reason);
}

export async function* csvRecords(file: OpenFile, columns: ColumnNames): AsyncGenerator<FileRecord[]> {
  const { settings } = file;
  const { Parser } = loadPeer<typeof Csv>(settings.owner, 'csv-parse');
  let head = '';
  for await (const text of file.text()) if ((head += text).length >= HEAD_LENGTH) break;
  const header = findHeader(head, settings, columns);
  const { names } = header;
  const fields = columns.match(names, header.line, true);
  const width = names.findLastIndex((name) => name !== '') + 1;

  const records: FileRecord[] = [];
  let { line, start: unwanted } = header;
  function take(values: string[]): void {
    const at = line++;
    for (const value of values) if (value.includes('\n') || value.includes('\r')) line += lineBreaksIn(value);
    // The header comes again where files have been joined end to end.
    const isHeader =
      !settings.header &&
      (at === header.line ||
        (width > 1 && names.every((name, n) => name === values[n]?.replace(/^\uFEFF/, ''))));
    if (isHeader || values.every((value) => value === '')) return;
    // One field too many is refused even if it is empty: 12,5 without quotes, before an empty field, looks just so.
    const fits =
      values.length >= width &&
      values.length <= names.length &&
      values.every((value, n) => n < width || value === '');
    // Whether it is an error is decided later, since the row may be one that is skipped.
    const fault = fits
      ? undefined
      : `it has ${values.length} field${values.length === 1 ? '' : 's'} between ${JSON.stringify(header.delimiter)}, and the header has ${width}. A value with the delimiter in it needs quotes. Options "delimiter" and "header" say how rows are laid out.`;
    records.push({ line: at, fields, values, fault });
  }
  // The option `on_record` would do, but it copies the parser's statistics for each record, which takes a tenth of the time.
  class Taker extends Parser {
    override push(record: string[] | null): boolean {
      if (record === null) return super.push(null);
      take(record);
      return true;
    }
  }
  const parser = new Taker(dialect(settings, header.delimiter));
  // Each error also goes to the callback of the call that caused it.
  parser.on('error', () => undefined);
  const feed = (text?: string): Promise<void> =>
    new Promise((resolve, reject) => {
      const done = (error?: Error | null): void =>
        error ? reject(syntaxError(settings, line, error as Csv.CsvError)) : resolve();
      if (text === undefined) parser.end(done);
      else parser.write(text, done);
    });
  try {
    for await (const text of file.text()) {
      if (unwanted < text.length) await feed(text.slice(unwanted));
      unwanted = Math.max(0, unwanted - text.length);
      yield records.splice(0);
    }
    await feed();
    yield records;
  } finally {
    parser.destroy();
  }
}
