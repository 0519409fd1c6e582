import { FORMAT } from './script.js';

/** What an entry is taken to cost Redis, in bytes, besides its header and body. */
const ENTRY_OVERHEAD = 100;
const SPANS_KEPT = 32;

/**
 * A space's state, and the check for lost writes that comes before all else.
 *
 * A span is the part of one generation that one run of Redis wrote. It is named by the time at which it began, and names
 * only rise. Within a span an id has one meaning for ever, so a client that has seen id n in a span that ended below n, or
 * in one that Redis does not know, has proof of a loss. The spans of earlier generations prove nothing: their loss has been
 * announced. That is why many clients with the same proof start one generation.
 */
export const HISTORY = `
local clock = redis.call('TIME')
local now = clock[1] * 1000 + math.floor(clock[2] / 1000)
local state

local function announce(news) redis.call('PUBLISH', request.channel, news) end

local function load()
  local got = redis.call('HMGET', STATE, 'format', 'generation', 'run', 'span', 'spans', 'head', 'time', 'total',
    'trimmed', 'trimmedTotal', 'version', 'sealedTo', 'movedTo', 'cleared')
  checkFormat(got[1])
  state = got[1] and {
    generation = got[2], run = got[3], span = tonumber(got[4]), spans = got[5] or '',
    head = tonumber(got[6]) or 0, time = math.max(now, tonumber(got[7]) or 0), total = tonumber(got[8]) or 0,
    trimmed = tonumber(got[9]) or 0, trimmedTotal = tonumber(got[10]) or 0,
    version = got[11] or '', sealedTo = got[12], movedTo = got[13], cleared = got[14],
  }
end

-- The body is ARGV[first] and all that follow it. The news of a small entry carries it, which spares each reader a fetch.
local function addEntry(kind, header, first)
  local size = ${ENTRY_OVERHEAD} + #header
  for i = first, #ARGV do size = size + #ARGV[i] end
  local id, total = state.head + 1, state.total + size
  local fields = { 'format', '${FORMAT}', 'generation', state.generation, 'span', digits(state.span),
    'time', digits(state.time), 'total', digits(total), 'kind', kind, 'header', header }
  for i = first, #ARGV do
    fields[#fields + 1] = 'body' .. (i - first)
    fields[#fields + 1] = ARGV[i]
  end
  redis.call('XADD', ENTRIES, digits(id) .. '-0', unpack(fields))
  redis.call('HSET', STATE, 'head', digits(id), 'total', fields[10], 'time', fields[8])
  state.head, state.total = id, total
  if size > request.carried then return announce(digits(id)) end
  announce(table.concat({ digits(id), fields[2], fields[4], fields[6], fields[8], fields[10], kind, #header }, ' ') ..
    '\\n' .. header .. (ARGV[first] or ''))
end

local function beginSpan(run, generation, spans)
  local span = math.max(now, state and state.span + 1 or 0)
  for _, seen in ipairs(request.seen) do span = math.max(span, seen[1] + 1) end
  redis.call('HSET', STATE, 'format', '${FORMAT}', 'generation', generation, 'run', run, 'span', digits(span), 'spans', spans)
  load()
end

-- 'spans' has 'span:head' for the last ended spans of this generation, oldest first.
local function endSpan()
  local spans = {}
  for ended in string.gmatch(state.spans, '%S+') do spans[#spans + 1] = ended end
  spans[#spans + 1] = digits(state.span) .. ':' .. digits(state.head)
  return table.concat(spans, ' ', math.max(1, #spans - ${SPANS_KEPT - 1}))
end

local function lossIsProved()
  for _, seen in ipairs(request.seen) do
    local span, id = seen[1], seen[2]
    if span == state.span then
      if id > state.head then return true end
    elseif span >= (tonumber(string.match(state.spans, '^%d+')) or state.span) then
      local head = string.match(' ' .. state.spans, ' ' .. digits(span) .. ':(%d+)')
      if not head or id > tonumber(head) then return true end
    end
  end
  return false
end

-- Afterwards 'state' is false only if there is no such space, and none was to be created.
local function open(create)
  load()
  if (not state and not create) or (state and state.cleared) then return end
  local run = infoField(redis.call('INFO', 'server'), 'run_id')
  if not run then fail('TOOOLD its INFO has no run_id, so a restart would go unnoticed') end
  if not state then return beginSpan(run, request.fresh, '') end
  if lossIsProved() or (run ~= state.run and not request.durable) then
    local before = state.generation
    redis.call('DEL', LEASES)
    beginSpan(run, request.fresh, '')
    if request.isStream then addEntry('epoch', before, #ARGV + 1) end
    announce('')
  elseif run ~= state.run then
    beginSpan(run, state.generation, endSpan())
  end
end

local function holds(lease)
  local stored = state and redis.call('HGET', LEASES, lease.name)
  stored = stored and cjson.decode(stored)
  return stored and stored.token == lease.token and stored.expires > now
end

-- Every reply starts with how far the history has got, for the client to remember.
local function reply(...)
  return { state and state.span or 0, state and state.head or 0, ... }
end
`;
