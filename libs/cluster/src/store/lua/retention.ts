import { HISTORY } from './history.js';
import { PINS } from './pins.js';
import { script } from './script.js';

/**
 * A script may touch only the keys that it was given, and which blobs must go is known only inside it. So it answers
 * `needs` with their names, having changed nothing, and is called again with their keys: those of `request.blobs`.
 */
const BLOBS = `
local CHECKPOINTS, ATTACHMENTS, PINS = unpack(KEYS, 4, 6)
local blobKeys = {}
for i, blob in ipairs(request.blobs) do blobKeys[blob] = KEYS[6 + i] end

-- Deletes these checkpoints and attachments, and the blobs that nothing else refers to. Or it gives the blobs that it needs.
local function drop(isDroppedCheckpoint, isDroppedEntry, spared)
  local checkpoints, entries, unused, used = {}, {}, {}, { [spared or false] = true }
  for blob, text in pairs(hash(CHECKPOINTS)) do
    if isDroppedCheckpoint(blob, text) then checkpoints[#checkpoints + 1], unused[blob] = blob, true else used[blob] = true end
  end
  for id, blob in pairs(hash(ATTACHMENTS)) do
    if isDroppedEntry(tonumber(id)) then entries[#entries + 1], unused[blob] = id, true else used[blob] = true end
  end
  local blobs, declared = {}, true
  for blob in pairs(unused) do
    if not used[blob] then blobs[#blobs + 1], declared = blob, declared and blobKeys[blob] end
  end
  if not declared then return blobs end
  for _, blob in ipairs(checkpoints) do redis.call('HDEL', CHECKPOINTS, blob) end
  for _, id in ipairs(entries) do redis.call('HDEL', ATTACHMENTS, id) end
  for _, blob in ipairs(blobs) do redis.call('UNLINK', blobKeys[blob]) end
end

-- A checkpoint is stored as 'from to order total time size'. The first three say which is older.
local function parse(text)
  local from, to, order, total = string.match(text, '^(%S+) (%S+) (%S+) (%S+)')
  return { from = tonumber(from), to = tonumber(to), order = tonumber(order), total = tonumber(total) }
end
`;

export const PUBLISH = script(
  'allow-oom',
  HISTORY,
  BLOBS,
  `
open(false)
local new = request.checkpoint
if not holds(request.lease) then return reply('refused') end
if request.needsBlob and redis.call('EXISTS', blobKeys[new.blob]) == 0 then return reply('refused') end

local replaced = {}
for _, blob in ipairs(request.replaces) do replaced[blob] = blob ~= new.blob end
local needs = drop(function(blob) return replaced[blob] end, function() return false end, new.blob)
if needs then return reply('needs', needs) end

if not redis.call('HGET', CHECKPOINTS, new.blob) then
  local fields = { new.from, new.to, redis.call('HINCRBY', STATE, 'published', 1), new.total, new.time, new.size }
  for i, number in ipairs(fields) do fields[i] = digits(number) end
  redis.call('HSET', CHECKPOINTS, new.blob, table.concat(fields, ' '))
  redis.call('PERSIST', blobKeys[new.blob])
end
return reply('done')
`,
);

export const TRIM = script(
  'allow-oom',
  HISTORY,
  PINS,
  BLOBS,
  `
open(false)
local base = holds(request.lease) and redis.call('HGET', CHECKPOINTS, request.blob)
if not base then return reply('refused') end
base = parse(base)
local floor, floorId = floorOf(PINS)
if floor and floorId < base.to then return reply('refused') end

local function isOlder(_, text)
  local other = parse(text)
  if other.from ~= base.from then return other.from < base.from end
  if other.to ~= base.to then return other.to < base.to end
  return other.order < base.order
end
local last = math.min(base.from, state.head)
local needs = drop(isOlder, function(id) return id <= last end)
if needs then return reply('needs', needs) end

if last > state.trimmed then
  redis.call('XTRIM', ENTRIES, 'MINID', digits(last + 1) .. '-0')
  redis.call('HSET', STATE, 'trimmed', digits(last), 'trimmedTotal', digits(math.min(base.total, state.total)))
  announce('')
end
return reply('done')
`,
);

/**
 * The state stays, as that of a stream that is trimmed to its head, so that a latecomer learns where to go and that it has
 * missed entries. Producers' counters are left to expire. The last keys are the others that go.
 */
export const CLEAR = script(
  'allow-oom',
  HISTORY,
  PINS,
  BLOBS,
  `
open(false)
if not state or not state.movedTo or floorOf(PINS) then return reply('refused') end
local function all() return true end
local needs = drop(all, all)
if needs then return reply('needs', needs) end

redis.call('UNLINK', LEASES, ENTRIES, unpack(KEYS, 7 + #request.blobs))
redis.call('HDEL', STATE, 'version', 'manifest', 'spans', 'published')
redis.call('HSET', STATE, 'cleared', '1', 'trimmed', digits(state.head), 'trimmedTotal', digits(state.total))
announce('')
return reply('done')
`,
);
