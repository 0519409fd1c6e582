import type { Restart } from '../../../core/src/public.js';
import {
  accepting,
  anything,
  flag,
  integer,
  label,
  listOf,
  nested,
  parseOptions,
  record,
  RingsideError,
  suggest,
  tagOf,
  topicName,
  type Duration,
  type Parsed,
  type Rule,
  type SourceRef,
} from '../../../data/src/index.js';

/** Those of `pg`'s options that are plain data. What is left out comes from the `PG*` environment variables. */
export interface ConnectionOptions {
  readonly connectionString?: string;
  readonly host?: string;
  readonly port?: number;
  readonly user?: string;
  readonly password?: string;
  readonly database?: string;
  readonly ssl?: boolean | object;
  readonly options?: string;
  readonly application_name?: string;
  readonly enableChannelBinding?: boolean;
  /** Default 10,000. */
  readonly connectionTimeoutMillis?: number;
}

export interface TableOptions {
  /** As the catalog spells it, without quotes. Default: the source's name. */
  readonly table?: string;
  /** Default: the URL's `schema` parameter, or else the role's search path. */
  readonly schema?: string;
  /** The table's name for each of the source's columns whose name differs. */
  readonly columns?: Readonly<Record<string, string>>;
}

export interface FilteredTableOptions extends TableOptions {
  /** The rows to hold, as a Ringside filter on the source's columns. */
  readonly where?: string | Readonly<Record<string, unknown>>;
  readonly params?: readonly unknown[];
}

export interface PostgresBootstrapOptions {
  /** A `postgres://` URL, or `pg`'s options. */
  readonly connection: string | ConnectionOptions;
  /** By the name of the source. */
  readonly tables?: Readonly<Record<string, FilteredTableOptions>>;
  readonly name?: string;
  readonly restart?: Restart;
}

export interface PostgresSourceOptions extends PostgresBootstrapOptions {
  /** An existing publication, which is never altered. Default: one for each table, created if it is missing. */
  readonly publication?: string;
  /** How long a write may wait for subscribers before the slot is given up. Default 5 minutes. */
  readonly maxStall?: Duration;
  /** In a cluster, the name of its permanent replication slot. Default: made from the cluster's name and its own. */
  readonly slot?: string;
}

/** Checked options, as plain data that can go to the worker. */
export interface Settings {
  readonly owner: string;
  readonly connection: ConnectionOptions;
  readonly tables: readonly Wanted[];
}

export interface SourceSettings extends Settings {
  readonly publication: string | undefined;
  readonly maxStall: number;
  readonly name: string | undefined;
  readonly slot: string | undefined;
}

export interface Wanted extends FilteredTableOptions {
  readonly source: string;
  readonly table: string;
}

// These rules never show the value that they refuse, since it may be or hold a password.
const secret: Rule<string> = (value, refuse) => (typeof value === 'string' ? value : refuse('must be text.'));

/** A password with a "/", "?" or "#" in it can still parse, with a part of it as the host, which errors show. */
function isSound(url: URL | undefined): boolean {
  return url !== undefined && ![url.pathname, url.hash, ...url.searchParams.keys()].join().includes('@');
}

const url: Rule<string> = (value, refuse) =>
  typeof value === 'string' && /^postgres(ql)?:\/\//.test(value) && isSound(parseUrl(value))
    ? value
    : refuse(
        'must be a URL such as postgres://user:password@host:5432/database, with any "/", "?", "#" or "%" in the password percent-encoded.',
      );

const connectionFields = nested({
  connectionString: url,
  host: label,
  port: integer(1),
  user: label,
  password: secret,
  database: label,
  ssl: (value, refuse) =>
    typeof value === 'boolean' || tagOf(value) === 'Object'
      ? (value as boolean | object)
      : refuse('must be true, false or an object of TLS options.'),
  options: secret,
  application_name: label,
  enableChannelBinding: flag,
  connectionTimeoutMillis: integer(0),
});

const connection: Rule<ConnectionOptions> = (value, refuse) =>
  tagOf(value) === 'Object' ? connectionFields(value, refuse) : { connectionString: url(value, refuse) };

const TABLE_RULES = {
  table: label,
  schema: label,
  columns: ((value, refuse) =>
    Object.fromEntries(
      Object.entries(record(value, refuse)).map(([ours, theirs]) => [ours, label(theirs, refuse)]),
    )) as Rule<Record<string, string>>,
  where: accepting<string | Record<string, unknown>>(
    'a SQL condition or an object',
    (value) => typeof value === 'string' || tagOf(value) === 'Object',
  ),
  params: listOf(anything),
};

export const slotOption = accepting<string>(
  'a name of 1 to 63 lower-case letters, digits or "_"',
  (value) => typeof value === 'string' && /^[a-z\d_]{1,63}$/.test(value),
);

const RULES = { connection, tables: record, name: label, restart: anything as Rule<Restart> };

export function parseUrl(text: string): URL | undefined {
  // A URL for a Unix socket has a user but no host, which `URL` refuses.
  const whole = text.replace('@/', '@localhost/');
  return URL.canParse(whole) ? new URL(whole) : undefined;
}

/** Checks what both factories take, and `more`. */
export function readOptions<More extends Record<string, Rule<unknown>>>(
  factory: string,
  given: SourceRef | readonly SourceRef[],
  options: unknown,
  more: More,
): { sources: SourceRef[]; settings: Settings; parsed: Parsed<typeof RULES> & Parsed<More> } {
  const sources = [given].flat();
  const names = sources.map((source) => topicName(source, `${factory}()`));
  if (names.length === 0 || names.some((name) => name.includes('://')) || tagOf(options) !== 'Object')
    throw new RingsideError('INVALID_OPTION', `${factory}() takes its sources, and then { connection }.`);
  const owner = `${factory}(${names.join(', ')})`;
  const refuse = (option: string, reason: string): never => {
    throw new RingsideError('INVALID_OPTION', `${owner}: option "${option}" ${reason}`, { option });
  };
  const parsed = parseOptions(owner, options, { ...RULES, ...more }) as Parsed<typeof RULES> & Parsed<More>;
  const { connection = refuse('connection', 'is missing.'), tables = {} } = parsed as Parsed<typeof RULES>;
  for (const name of Object.keys(tables))
    if (!names.includes(name))
      refuse('tables', `has "${name}", which is not one of its sources. ${suggest(name, names)}`);
  // Prisma keeps the schema in the URL.
  const schema = parseUrl(connection.connectionString ?? '')?.searchParams.get('schema') ?? undefined;
  const wanted = names.map((source) => {
    const own = Object.hasOwn(tables, source) ? tables[source] : undefined;
    const table = parseOptions(`${owner}, table of "${source}"`, own, TABLE_RULES);
    if (table.params && typeof table.where !== 'string')
      refuse('params', 'needs a SQL condition in "where".');
    return { source, table: source, schema, ...table };
  });
  return { sources, settings: { owner, connection, tables: wanted }, parsed };
}
