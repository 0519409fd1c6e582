import {
  flag,
  integer,
  listOf,
  parseOptions,
  period,
  RingsideError,
  span,
  topicName,
  type Duration,
  type Rule,
  type SourceRef,
} from '../../data/src/index.js';
import { checkConnection, CONNECTION_RULES, type RedisConnection } from './store/connection-options.js';

export interface RedisStreamsOptions extends RedisConnection {
  /** Starts every key. Apps with the same prefix on the same Redis are one cluster. Default `'ringside'`. */
  readonly prefix?: string;
  /**
   * Declares that Redis never loses a write that it has acknowledged: it has `appendfsync always`, and no failover.
   * Without it, each restart of Redis starts a new epoch. Default `false`.
   */
  readonly durable?: boolean;
  /** How long a replica may be silent before others take over its work. Default 10 s. */
  readonly leaseTimeout?: Duration;
  /** The size of one stream at which its writers wait. Up to half is kept as history. Default 256 MiB. */
  readonly maxBytes?: number;
  /** History that is older is trimmed, once every group has had it. Default 1 day. */
  readonly maxAge?: Duration;
  /** How long a stream waits for a group that runs nowhere. Default 1 hour. */
  readonly groupExpiry?: Duration;
  /** How many dead letters each group keeps. The oldest go first. Default 10,000. */
  readonly maxDeadLetters?: number;
  /** How long the boot, or a change of definitions, waits for a Redis that is away. Default 30 s. */
  readonly connectTimeout?: Duration;
  /** Sources whose stored rows are thrown away, in place of a refusal, if their definition no longer fits those rows. */
  readonly replace?: readonly SourceRef[];
}

export const OWNER = 'redisStreams()';
const [MINUTE, HOUR] = [60_000, 3_600_000];
const MIN_LEASE = 100;

const atLeast =
  (least: number, rule: Rule<number>): Rule<number> =>
  (value, refuse) =>
    rule(value, refuse) >= least ? Math.ceil(rule(value, refuse)) : refuse(`must be at least ${least} ms.`);

/** It does not quote the value, which may be a misplaced URL with a password. */
const prefix: Rule<string> = (value, refuse) =>
  typeof value === 'string' && /^[\w.-]{1,100}$/.test(value)
    ? value
    : refuse('must be 1 to 100 letters, digits, "_", "." or "-".');

const RULES = {
  ...CONNECTION_RULES,
  prefix,
  durable: flag,
  leaseTimeout: atLeast(MIN_LEASE, period),
  maxBytes: integer(64 * 1024),
  maxAge: atLeast(1, span),
  groupExpiry: atLeast(1, span),
  maxDeadLetters: integer(1),
  connectTimeout: period,
  replace: listOf((source) => topicName(source, `${OWNER}, option "replace"`)),
};

const DEFAULTS = {
  prefix: 'ringside',
  durable: false,
  leaseTimeout: 10_000,
  maxBytes: 256 * 2 ** 20,
  maxAge: 24 * HOUR,
  groupExpiry: HOUR,
  maxDeadLetters: 10_000,
  connectTimeout: MINUTE / 2,
  replace: [] as readonly string[],
};

export type Settings = RedisConnection & Readonly<typeof DEFAULTS>;

export function parseSettings(options: unknown): Settings {
  if (typeof options === 'string' || options instanceof URL)
    throw new RingsideError(
      'INVALID_OPTION',
      `${OWNER}: the options must be an object. Give a URL as { url }.`,
    );
  const settings = { ...DEFAULTS, ...parseOptions(OWNER, options, RULES) };
  checkConnection(OWNER, settings);
  if (settings.groupExpiry >= settings.leaseTimeout) return settings;
  const message = `${OWNER}: option "groupExpiry" must be at least "leaseTimeout", or a group that runs would count as absent.`;
  throw new RingsideError('INVALID_OPTION', message, { option: 'groupExpiry' });
}
