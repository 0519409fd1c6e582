import { badOption, FEEDER_RULES } from '../../../core/src/connectors/feeder-options.js';
import type { Restart } from '../../../core/src/public.js';
import {
  accepting,
  label,
  nested,
  objectOr,
  oneOf,
  parseOptions,
  record,
  RingsideError,
  tagOf,
  type Rule,
} from '../../../data/src/index.js';
import { checkConnection, CONNECTION_RULES, type RedisConnection } from '../store/connection-options.js';

export interface RedisSourceOptions extends RedisConnection {
  /** The stream's key. It need not exist yet. */
  readonly key: string;
  /** Where a run that has no offset starts. Default `'earliest'`. */
  readonly from?: 'earliest' | 'now' | { readonly after: string };
  /** The field that holds the row as a JSON object. Default: each field is a column. */
  readonly json?: string;
  /** The field's name for each of the source's columns whose name differs. */
  readonly columns?: Readonly<Record<string, string>>;
  /** A text column that gets the entry's id. */
  readonly idColumn?: string;
  /** An entry whose fields have all these values deletes the row with its key. */
  readonly deleteWhen?: Readonly<Record<string, string>>;
  /** What a number in a time column counts since 1970. Default: only what is plainly milliseconds is taken. */
  readonly epoch?: 's' | 'ms' | 'us';
  /** For a field that is no column. Default `'warn'`, which leaves it out and says so once. */
  readonly unknownFields?: 'warn' | 'ignore' | 'refuse';
  /** Fail and keep the place (the default), or log the entry's id and go on. */
  readonly onBadEntry?: 'stop' | 'skip';
  /** A label for logs and status. Default: the source's name. */
  readonly name?: string;
  readonly restart?: Restart;
}

export interface Settings extends Omit<RedisSourceOptions, 'from'> {
  readonly owner: string;
  /** `'earliest'`, `'now'` or an id. */
  readonly from?: string;
}

const texts: Rule<Record<string, string>> = (value, refuse) =>
  Object.fromEntries(
    Object.entries(record(value, refuse)).map(([name, text]) => [name, label(text, refuse)]),
  );

const entryId = accepting<string>(
  'an entry id such as "1700000000000-0"',
  (value) =>
    typeof value === 'string' &&
    /^\d{1,20}-\d{1,20}$/.test(value) &&
    value.split('-').every((part) => BigInt(part) < 2n ** 64n),
);

/** Spelled as Redis spells it, with no leading zeros. */
const after: Rule<string> = (value, refuse) =>
  (nested({ after: entryId })(value, refuse).after ?? refuse('needs "after".'))
    .split('-')
    .map(BigInt)
    .join('-');

const RULES = {
  ...CONNECTION_RULES,
  key: label,
  from: objectOr('{ after: id }', after, oneOf('earliest', 'now')),
  json: label,
  columns: texts,
  idColumn: label,
  deleteWhen: ((value, refuse) =>
    Object.keys(texts(value, refuse)).length > 0 ? value : refuse('needs a field.')) as typeof texts,
  epoch: oneOf('s', 'ms', 'us'),
  unknownFields: oneOf('warn', 'ignore', 'refuse'),
  onBadEntry: oneOf('stop', 'skip'),
  ...FEEDER_RULES,
};

export function readOptions(source: string, options: unknown): Settings {
  // A URL in place of either would be quoted in the refusal.
  if (source.includes('://') || tagOf(options) !== 'Object')
    throw new RingsideError('INVALID_OPTION', 'redisSource() takes its source, and then { url, key }.');
  const owner = `redisSource(${source})`;
  const { key, ...rest } = parseOptions(owner, options, RULES);
  checkConnection(owner, rest);
  if (key === undefined) throw badOption(owner, 'key', 'is missing.');
  return { ...rest, key, owner };
}
