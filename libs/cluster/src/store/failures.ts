import { RingsideError, toError } from '../../../data/src/index.js';
import { addressOf, passwordsOf } from './connect.js';
import type { RedisConnection } from './connection-options.js';

/** What trying again cannot mend, with what can. */
const SETUP: readonly [RegExp, advice: string][] = [
  [/WRONGPASS|NOAUTH|invalid password|invalid username/, 'Check the username and the password.'],
  [
    /NOPERM|ACL failure|can't (run this command|access at least one|publish to)/,
    'Grant it to this user with ACL SETUSER.',
  ],
  [/^EVICTS /, 'It could drop data unnoticed. Set "maxmemory-policy noeviction".'],
  [/^TOOOLD /, 'Use Redis 7 or later, or Valkey.'],
  [/^MODE cluster|^MOVED |CROSSSLOT|SELECT is not allowed/, 'Give a Redis Cluster as "nodes".'],
  [/^MODE sentinel/, 'Give Sentinels as "sentinel".'],
  [/No such master/, 'Check "sentinel.name".'],
  [/cluster support disabled/, 'Give a single server as "url".'],
  [/DB index is out of range/, 'Choose a database that it has.'],
  [/^DENIED /, 'Set a password for it.'],
  [
    /WRONGTYPE|ID specified in XADD|^ERR user_script:/,
    'Another program has changed these keys. Use a prefix of its own.',
  ],
  [/unknown (redis )?command|not allowed from script/i, 'Ringside needs that command: enable it.'],
  [/invalid bulk length/, 'Raise its "proto-max-bulk-len" to 16mb or more.'],
  [/certificate/i, 'Check its certificate, or give its authority as "redis.tls.ca".'],
];

/**
 * Any failure of a client, as ours. `details.reply` is the first word of Redis's refusal, if it was one. It has no cause,
 * since ioredis's errors carry the arguments of AUTH.
 */
export function explain(owner: string, connection: RedisConnection, thrown: unknown): RingsideError {
  if (thrown instanceof RingsideError) return thrown;
  const error = toError(thrown) as Error & { code?: string; lastNodeError?: Error | null };
  if (error.lastNodeError) return explain(owner, connection, error.lastNodeError);

  // Node gives no message when every address of a host has refused.
  const said = (error.message || error.code || error.name)
    .replace(/, with args beginning with.*/s, '')
    .replace(/ script: [0-9a-f]{40}.*/s, '')
    .replace('All sentinels are unreachable and retry is disabled', 'no Sentinel named a master');
  const reason = passwordsOf(connection)
    .reduce((text, password) => text.replaceAll(password, '***'), said)
    .replace(/^(EVICTS|TOOOLD|MODE \w+|FORMAT) /, '')
    .replace(/[.\s]*$/, '.');
  const address = addressOf(connection);
  const subject = `${owner}: Redis at ${address}`;
  if (said.startsWith('FORMAT ')) {
    const message = `${subject} holds data of a later release of Ringside: ${reason} Upgrade this replica.`;
    return new RingsideError('UNKNOWN_FORMAT', message, { address });
  }
  const details = { address, reply: error.name === 'ReplyError' ? /^[A-Z]+/.exec(said)?.[0] : undefined };
  const advice = SETUP.find(([pattern]) => pattern.test(said))?.[1];
  return advice
    ? new RingsideError('CLUSTER_SETUP', `${subject} cannot be used: ${reason} ${advice}`, details)
    : new RingsideError('CLUSTER_UNAVAILABLE', `${subject} is unavailable: ${reason}`, details);
}
