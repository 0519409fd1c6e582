import { extname } from 'node:path';
import { fileURLToPath } from 'node:url';
import {
  accepting,
  integer,
  label,
  listOf,
  oneOf,
  record,
  type Parsed,
  type Rule,
} from '../../../data/src/index.js';
import { badOption, FEEDER_RULES, type FeederOptions } from '../../../core/src/connectors/feeder-options.js';

export type Format = 'csv' | 'json' | 'jsonl' | 'arrow';

export interface FileOptions extends FeederOptions {
  /** A path, which may be relative to the working directory, or a file URL. */
  readonly path: string | URL;
  /** Default: by the extension. */
  readonly format?: 'csv' | 'json' | 'jsonl' | 'arrow';
  /** For a column of the source, what the file calls it, or `null` if it is not to be read. */
  readonly columns?: Readonly<Record<string, string | null>>;
  /** How many rows to leave out at the start, below any header. */
  readonly skipFirst?: number;
  /** How many rows to leave out at the end. */
  readonly skipLast?: number;
  /** A label that `TextDecoder` knows, such as `'windows-1252'`. Default: UTF-8, or UTF-16 after its byte order mark. */
  readonly encoding?: string;
  /** The decimal mark. Default: the one that the file's numbers show. */
  readonly decimal?: '.' | ',';
  /** Default: the one that the file's dates show. */
  readonly dateOrder?: 'dmy' | 'mdy' | 'ymd';
  /** What a number in a time column counts. `'excel'` is a spreadsheet's days since 1900. */
  readonly epoch?: 's' | 'ms' | 'us' | 'excel';
  /** How a `bytes` column is written. */
  readonly bytes?: 'base64' | 'hex';
  /** The texts that stand for NULL. Default: in CSV, an empty field. */
  readonly nulls?: readonly string[];
  /** CSV. Default: whichever of comma, semicolon, tab and `|` makes a header. */
  readonly delimiter?: string;
  /** CSV. Default `'"'`. With `false`, quotes are text. */
  readonly quote?: string | false;
  /** CSV. The names of the fields of a file that has no header. */
  readonly header?: readonly string[];
  /** JSON. Where the array of rows is within an object, as in `'data.items'`. */
  readonly within?: string;
}

const FORMATS: Readonly<Record<string, Format | undefined>> = {
  '.csv': 'csv',
  '.tsv': 'csv',
  '.json': 'json',
  '.jsonl': 'jsonl',
  '.ndjson': 'jsonl',
  '.arrow': 'arrow',
  '.arrows': 'arrow',
  '.feather': 'arrow',
};

const text = accepting<string>('text', (value) => typeof value === 'string');

const path: Rule<string> = (value, refuse) => {
  const given = label((value as Partial<URL> | null)?.href ?? value, refuse);
  if (given.startsWith('file:')) return fileURLToPath(given);
  // The URL stays out of the message, since it may hold a secret.
  return /^[a-z][\w+.-]+:\/\//i.test(given) ? refuse('must be a path or a file: URL.') : given;
};

const encoding: Rule<string> = (value, refuse) => {
  const name = label(value, refuse);
  try {
    return new TextDecoder(name).encoding;
  } catch {
    return refuse(`must be an encoding such as "utf-8", "windows-1252" or "shift_jis", not "${name}".`);
  }
};

const columns: Rule<Record<string, string | null>> = (value, refuse) => {
  for (const name of Object.values(record(value, refuse))) if (name !== null) label(name, refuse);
  return value as Record<string, string | null>;
};

const TEXT_RULES = {
  encoding,
  decimal: oneOf('.', ','),
  dateOrder: oneOf('dmy', 'mdy', 'ymd'),
  epoch: oneOf('s', 'ms', 'us', 'excel'),
  bytes: oneOf('base64', 'hex'),
  nulls: listOf(text),
};
const CSV_RULES = {
  delimiter: label,
  quote: accepting<string | false>(
    'one character or false',
    (value) => value === false || (typeof value === 'string' && value.length === 1),
  ),
  header: listOf(text),
};

export const FILE_RULES = {
  ...FEEDER_RULES,
  ...TEXT_RULES,
  ...CSV_RULES,
  path,
  format: oneOf('csv', 'json', 'jsonl', 'arrow'),
  columns,
  skipFirst: integer(0),
  skipLast: integer(0),
  within: accepting<string>(
    'property names with dots between them',
    (value) => typeof value === 'string' && /^[^.*]+(\.[^.*]+)*$/.test(value),
  ),
};

export interface FileSettings extends Parsed<typeof FILE_RULES> {
  readonly owner: string;
  readonly path: string;
  readonly format: Format;
}

export function fileSettings(owner: string, given: Parsed<typeof FILE_RULES>): FileSettings {
  const { path } = given;
  if (path === undefined) throw badOption(owner, 'path', 'is missing.');
  const format = given.format ?? FORMATS[extname(path).toLowerCase()];
  if (!format) {
    const reason = `is needed, since the name "${path}" does not show it: "csv", "json", "jsonl" or "arrow". Save a spreadsheet as CSV, and unpack an archive.`;
    throw badOption(owner, 'format', reason);
  }
  const idle = [
    ...(format === 'arrow' ? Object.keys(TEXT_RULES) : []),
    ...(format === 'csv' ? [] : Object.keys(CSV_RULES)),
    ...(format.startsWith('json') ? [] : ['within']),
  ].find((option) => option in given);
  if (idle) throw badOption(owner, idle, `does not apply to format "${format}".`);
  return { ...given, owner, path, format };
}
