import { createHash } from 'node:crypto';

/** The version of a space's state and of an entry. */
export const FORMAT = 1;

/** The keys that every script is given first, in this order. Those that only one call needs follow them. */
export const SPACE_KEYS = ['state', 'leases', 'entries'] as const;

export interface Script {
  readonly source: string;
  readonly sha: string;
}

/** Redis refuses a script with no flag when it is at `maxmemory`, before it has done anything. */
type Flag = '' | 'allow-oom' | 'no-writes';

const PRELUDE = `
local STATE, LEASES, ENTRIES = KEYS[1], KEYS[2], KEYS[3]
local request = cjson.decode(ARGV[1])

-- Lua's own conversion keeps only 14 digits.
local function digits(number) return string.format('%.0f', number) end

local function fail(reason) error({ err = reason }) end

local function checkFormat(format)
  if format and tonumber(format) > ${FORMAT} then fail('FORMAT ' .. STATE .. ' has format ' .. format) end
end

local function hash(key)
  local flat, fields = redis.call('HGETALL', key), {}
  for i = 1, #flat, 2 do fields[flat[i]] = flat[i + 1] end
  return fields
end

local function infoField(text, name)
  local _, last = string.find(text, '\\n' .. name .. ':', 1, true)
  return last and string.match(text, '^[^\\r]*', last + 1)
end

local function refuseEviction()
  local policy = infoField(redis.call('INFO', 'memory'), 'maxmemory_policy')
  if policy and policy ~= 'noeviction' then fail('EVICTS its eviction policy is ' .. policy) end
end
`;

/** Redis does not undo a script that fails half way, so each one makes all its checks before its first write. */
export function script(flag: Flag, ...parts: string[]): Script {
  const source = [`#!lua${flag && ` flags=${flag}`}`, PRELUDE, ...parts].join('\n');
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}
