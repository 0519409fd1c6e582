import { HISTORY } from './history.js';
import { script } from './script.js';

const PRODUCER_TTL = 86_400_000;

/** ARGV[2] is the header, and the rest are the pieces of the body. */
export const APPEND = script(
  '',
  HISTORY,
  `
local PRODUCER, ONCE, VALUES, ATTACHMENTS, BLOB = unpack(KEYS, 4)
local kind, header = request.kind, ARGV[2]
open(false)

local first = request.once and redis.call('HGET', ONCE, request.once)
if first then return reply('repeated', tonumber(first)) end
local counter, last = string.match(redis.call('GET', PRODUCER) or '', '^(%S+) (%d+)$')
if counter and request.counter <= tonumber(counter) then return reply('repeated', tonumber(last)) end

if not state then return reply('stale') end
if request.lease and not holds(request.lease) then return reply('lease lost') end
if state.cleared or (kind == 'moved' and state.movedTo) then return reply('sealed') end
if state.sealedTo and kind ~= 'results' and kind ~= 'moved' then return reply('sealed') end
if request.version and request.version ~= state.version then return reply('stale') end
if request.needsBlob and redis.call('EXISTS', BLOB) == 0 then return reply('stale') end

addEntry(kind, header, 3)
local id = digits(state.head)
redis.call('SET', PRODUCER, digits(request.counter) .. ' ' .. id, 'PX', '${PRODUCER_TTL}')
if request.once then redis.call('HSET', ONCE, request.once, id) end
for name, value in pairs(request.values or {}) do redis.call('HSET', VALUES, name, value) end
if request.attach then
  redis.call('HSET', ATTACHMENTS, id, request.attach)
  redis.call('PERSIST', BLOB)
end

if kind == 'define' then
  redis.call('HSET', STATE, 'version', request.nextVersion or state.version, 'manifest', table.concat(ARGV, '', 3))
elseif kind == 'seal' then
  redis.call('HSET', STATE, 'sealedTo', header)
elseif kind == 'moved' then
  redis.call('HSET', STATE, 'movedTo', header)
end
if kind == 'define' or kind == 'seal' or kind == 'moved' then announce('') end
return reply('appended', state.generation, state.time, state.total, state.total - state.trimmedTotal)
`,
);
