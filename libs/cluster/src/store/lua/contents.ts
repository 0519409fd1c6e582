import { script } from './script.js';

/** How long a blob outlives its last piece, unless it is published or attached. */
const BLOB_TTL = 600_000;

/** The fields and values of the hash KEYS[4]. */
export const READ_HASH = script(
  'no-writes',
  `
checkFormat(redis.call('HGET', STATE, 'format'))
return redis.call('HGETALL', KEYS[4])
`,
);

/** ARGV[2] and on are fields and values for the blob KEYS[4]. */
export const PUT_PIECE = script(
  '',
  `
local BLOB = KEYS[4]
checkFormat(redis.call('HGET', STATE, 'format'))
local ttl = redis.call('PTTL', BLOB)
-- A blob that has lost its start must stay gone, or the rest would pass for the whole.
if ttl == -2 and request.begun then return end
redis.call('HSET', BLOB, unpack(ARGV, 2))
if ttl ~= -1 then redis.call('PEXPIRE', BLOB, '${BLOB_TTL}') end
`,
);
