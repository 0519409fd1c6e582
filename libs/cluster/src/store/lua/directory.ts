import { HISTORY } from './history.js';
import { script } from './script.js';

// These work at `maxmemory`. They add little, and a stream is trimmed only if replicas can start and groups can advance.

export const LOCATE = script(
  'allow-oom',
  HISTORY,
  `
local TOPICS = KEYS[4]
open(true)
local streams, first = {}, false
for i, topic in ipairs(request.topics) do
  streams[i] = redis.call('HGET', TOPICS, topic)
  first = first or streams[i]
end
for i, topic in ipairs(request.topics) do
  if not streams[i] then
    streams[i] = first or request.proposal
    redis.call('HSET', TOPICS, topic, streams[i])
  end
end
return reply(streams)
`,
);

export const RECORD = script(
  'allow-oom',
  HISTORY,
  `
local VALUES, DEAD = KEYS[4], KEYS[5]
open(false)
if not holds(request.lease) then return reply(0) end
-- The letters go first: if one cannot be written, the group must not pass it.
for _, fields in ipairs(request.letters) do
  redis.call('XADD', DEAD, 'MAXLEN', digits(request.max), '*', unpack(fields))
end
redis.call('HSET', VALUES, request.lease.name, request.value)
return reply(1)
`,
);

export const ESTABLISH = script(
  'allow-oom',
  HISTORY,
  `
local VALUES = KEYS[4]
open(true)
local value = redis.call('HGET', VALUES, request.name)
if not value then redis.call('HSET', VALUES, request.name, request.value) end
return reply(value or request.value)
`,
);
