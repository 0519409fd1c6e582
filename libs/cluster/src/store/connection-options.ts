import {
  accepting,
  callback,
  flag,
  integer,
  label,
  nested,
  period,
  RingsideError,
  tagOf,
  type Rule,
} from '../../../data/src/index.js';

/** Where Redis is. Give exactly one of `url`, `sentinel` and `nodes`. */
export interface RedisConnection {
  /** One server, as `redis://user:password@host:port/db`. Use `rediss://` for TLS. */
  readonly url?: string;
  /** The master that Sentinels know by `name`. `nodes` are their `host:port`s, and `password` is theirs. */
  readonly sentinel?: {
    readonly name: string;
    readonly nodes: readonly string[];
    readonly password?: string;
  };
  /** Some nodes of a Redis Cluster, as `host:port`s or URLs. */
  readonly nodes?: readonly string[];
  /** Further options of ioredis, such as `password`, `username`, `tls`, `db` and `natMap`. They win over a URL's. */
  readonly redis?: Readonly<Record<string, unknown>>;
}

export interface Endpoint {
  readonly host: string;
  readonly port: number;
  readonly secure: boolean;
  readonly username: string | undefined;
  readonly password: string | undefined;
  readonly db: number | undefined;
}

/** Reads a URL or a `host:port`. `undefined` if it is neither. */
export function parseEndpoint(text: string, defaultPort = 6379): Endpoint | undefined {
  try {
    const url = new URL(text.includes('://') ? text : `redis://${text}`);
    const db = /^\/?(\d*)$/.exec(url.pathname)?.[1];
    if (!/^rediss?:$/.test(url.protocol) || !url.hostname || db === undefined) return undefined;
    if (url.search || url.hash || url.port === '0') return undefined;
    return {
      host: url.hostname.replace(/^\[|\]$/g, ''),
      port: url.port ? Number(url.port) : defaultPort,
      secure: url.protocol === 'rediss:',
      username: decodeURIComponent(url.username) || undefined,
      password: decodeURIComponent(url.password) || undefined,
      db: db ? Number(db) : undefined,
    };
  } catch {
    return undefined;
  }
}

// No refusal here shows the value, as the usual rules would: it may hold a password.

const secret: Rule<string> = (value, refuse) => (typeof value === 'string' ? value : refuse('must be text.'));

function object<T>(rule: Rule<T>): Rule<T> {
  return (value, refuse) => (tagOf(value) === 'Object' ? rule(value, refuse) : refuse('must be an object.'));
}

function addresses(expected: string, form: RegExp): Rule<string[]> {
  const isValid = (each: unknown): boolean =>
    typeof each === 'string' && form.test(each) && parseEndpoint(each) !== undefined;
  return (value, refuse) =>
    Array.isArray(value) && value.length > 0 && Array.from(value).every(isValid)
      ? [...(value as string[])]
      : refuse(`must be an array of one or more ${expected}.`);
}

const url: Rule<string> = (value, refuse) =>
  typeof value === 'string' && value.includes('://') && parseEndpoint(value)
    ? value
    : refuse(
        'must be a URL such as "redis://user:password@host:6379/0", or "rediss://…" for TLS. ' +
          'Percent-encode the password, and give other settings in "redis", not in a query.',
      );

const sentinelParts = nested({ name: label, nodes: addresses('"host:port"', /^[^/@]+$/), password: secret });

const sentinel = object<NonNullable<RedisConnection['sentinel']>>((value, refuse) => {
  const { name, nodes, password } = sentinelParts(value, refuse);
  return name && nodes ? { name, nodes, password } : refuse('needs "name" and "nodes".');
});

const tls = object((value) => value);

const FOR_ANY = {
  username: secret,
  password: secret,
  db: integer(0),
  tls,
  family: accepting('0, 4 or 6', (value) => value === 0 || value === 4 || value === 6),
  keepAlive: integer(0),
  noDelay: flag,
  connectTimeout: period,
  connectionName: label,
  disableClientInfo: flag,
  clientInfoTag: label,
};
const natMap = accepting('an object or a function', (value) => /^(Object|Function)$/.test(tagOf(value)));
const FOR_SENTINEL = {
  natMap,
  sentinelUsername: secret,
  sentinelPassword: secret,
  sentinelTLS: tls,
  enableTLSForSentinelMode: flag,
  sentinelCommandTimeout: period,
  sentinelMaxConnections: integer(1),
  updateSentinels: flag,
};
export const FOR_CLUSTER = {
  natMap,
  dnsLookup: callback(),
  useSRVRecords: flag,
  resolveSrv: callback(),
  slotsRefreshTimeout: period,
  slotsRefreshInterval: period,
};

const REFUSED: readonly [names: RegExp, reason: string][] = [
  [/^keyPrefix$/, 'Ringside names its keys itself'],
  [/^(host|port|path|sentinels|name|Connector)$/, 'the address is given by "url", "sentinel" or "nodes"'],
  [/^redisOptions$/, 'its options go directly in "redis"'],
  [
    /^(enableOfflineQueue|autoResendUnfulfilledCommands|maxRetriesPerRequest|maxRedirections|retryDelayOn.+|enableAutoPipelining)$/,
    'a command that is held back or sent again could take effect out of turn',
  ],
  [
    /^(.*[rR]etryStrategy|sentinelReconnectStrategy|reconnectOnError|lazyConnect|enableReadyCheck|autoResubscribe|failoverDetector|maintNotifications|(command|socket|blocking|disconnect)Timeout)$/,
    'Ringside connects, times out and reconnects by itself',
  ],
  [/^(role|readOnly|scaleReads|preferredSlaves)$/, 'only a master has every write'],
  [/^(protocol|replyMapping|stringNumbers|monitor)$/, 'it changes the form of replies'],
];

const allowed = nested({ ...FOR_ANY, ...FOR_SENTINEL, ...FOR_CLUSTER });

const redis = object<Record<string, unknown>>((value, refuse) => {
  for (const name of Object.keys(value as object)) {
    const reason = REFUSED.find(([names]) => names.test(name))?.[1];
    if (reason) refuse(`cannot have "${name}": ${reason}.`);
  }
  return allowed(value, refuse);
});

export const CONNECTION_RULES = { url, sentinel, nodes: addresses('"host:port" or URLs', /./), redis };

/** Checks what no single rule of `CONNECTION_RULES` can. */
export function checkConnection(owner: string, connection: RedisConnection): void {
  const refuse = (option: string, reason: string): never => {
    throw new RingsideError('INVALID_OPTION', `${owner}: ${reason}`, { option });
  };
  const given = (['url', 'sentinel', 'nodes'] as const).filter((name) => connection[name] !== undefined);
  if (given.length !== 1) {
    const found = given.length ? `It has "${given.join('" and "')}".` : 'There is no default address.';
    refuse(given[1] ?? 'url', `give exactly one of "url", "sentinel" and "nodes". ${found}`);
  }
  const [kind] = given;
  const usable = { ...FOR_ANY, ...{ url: {}, sentinel: FOR_SENTINEL, nodes: FOR_CLUSTER }[kind] };
  const idle = Object.keys(connection.redis ?? {}).find((name) => !Object.hasOwn(usable, name));
  if (idle) refuse('redis', `option "redis" has "${idle}", which has no effect with "${kind}".`);
  if (
    connection.nodes &&
    (connection.redis?.db || connection.nodes.some((node) => parseEndpoint(node)?.db))
  ) {
    refuse('nodes', 'a Redis Cluster has only database 0.');
  }
}
