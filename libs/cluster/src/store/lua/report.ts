import { HISTORY } from './history.js';
import { PINS } from './pins.js';
import { script } from './script.js';

/**
 * A lease is stored as JSON: `token` and `expires` while it is held, `claimants` (each replica that waits for it, with its
 * `load` and when its claim `expires`), and `refused`, the time at which it was first kept free for a less loaded one.
 */
const LEASING = `
local function readLeases()
  local leases, stored = {}, hash(LEASES)
  for name, text in pairs(stored) do
    local lease = cjson.decode(text)
    if lease.token and lease.expires <= now then lease.token, lease.expires = nil, nil end
    for replica, claim in pairs(lease.claimants) do
      if claim.expires <= now then lease.claimants[replica] = nil end
    end
    leases[name] = lease
  end
  return leases, stored
end

local function writeLeases(leases, stored)
  for name, lease in pairs(leases) do
    if lease.token or next(lease.claimants) then
      local text = cjson.encode(lease)
      if text ~= stored[name] then redis.call('HSET', LEASES, name, text) end
    elseif stored[name] then
      redis.call('HDEL', LEASES, name)
    end
  end
end

local function judge(lease, claim, load)
  local rival = math.huge
  for _, other in pairs(lease.claimants) do rival = math.min(rival, other.load) end
  if lease.token == claim.token then
    if not claim.held then return 'granted' end
    return rival <= load - 2 and 'yield' or 'held'
  end
  if lease.token or claim.held then return 'denied' end
  if rival >= load then return 'granted' end
  lease.refused = lease.refused or now
  return now - lease.refused >= request.ttl / 4 and 'granted' or 'denied'
end

local function settleLeases()
  local leases, stored = readLeases()
  -- Whether another replica might get a lease now, and should not wait for its next report to find that out.
  local isNews = false
  for _, release in ipairs(request.releases) do
    local lease = leases[release.name]
    if lease then
      if lease.refused and lease.claimants[request.replica] then isNews = true end
      lease.claimants[request.replica] = nil
      if lease.token == release.token then lease.token, lease.expires, isNews = nil, nil, true end
    end
  end

  local verdicts, waiting, load = {}, {}, request.load
  for i, claim in ipairs(request.claims) do
    local lease = leases[claim.name] or { claimants = {} }
    leases[claim.name] = lease
    local last = lease.claimants[request.replica]
    lease.claimants[request.replica] = nil
    local verdict, value = judge(lease, claim, load), false
    if verdict == 'denied' then
      waiting[lease] = last and last.load or math.huge
    else
      lease.token, lease.expires, lease.refused = claim.token, math.ceil(now + request.ttl), nil
    end
    if verdict == 'granted' then
      verdict, value, load = 'held', redis.call('HGET', VALUES, claim.name), load + 1
    end
    verdicts[i] = { verdict, value }
  end
  -- With the load that the replica has after this call, or others would defer to one that it no longer has.
  for lease, lastLoad in pairs(waiting) do
    if lease.refused and load > lastLoad then isNews = true end
    lease.claimants[request.replica] = { load = load, expires = math.ceil(now + request.ttl / 2) }
  end

  writeLeases(leases, stored)
  if isNews then announce('') end
  return verdicts
end
`;

/** It works at `maxmemory`, since only a replica that holds a lease can trim. */
export const REPORT = script(
  'allow-oom',
  HISTORY,
  PINS,
  'local VALUES, PINS, LISTINGS = unpack(KEYS, 4)',
  LEASING,
  `
-- A key of things that expire goes with the last of them, even if no report comes to sweep it.
local function keepFor(key, ttl)
  ttl = math.max(1, math.ceil(ttl))
  if redis.call('PTTL', key) < ttl then redis.call('PEXPIRE', key, digits(ttl)) end
end

local function exchangeListings()
  local names, known = {}, {}
  for replica, text in pairs(hash(LISTINGS)) do
    local listing = cjson.decode(text)
    if replica == request.replica or listing.expires <= now then
      redis.call('HDEL', LISTINGS, replica)
    else
      for _, name in ipairs(listing.names) do
        if not known[name] then known[name], names[#names + 1] = true, name end
      end
    end
  end
  if #request.listings > 0 then
    local listing = { names = request.listings, expires = math.ceil(now + request.ttl) }
    redis.call('HSET', LISTINGS, request.replica, cjson.encode(listing))
    keepFor(LISTINGS, request.ttl)
  end
  table.sort(names)
  return names
end

refuseEviction()
open(true)
local verdicts = settleLeases()
keepFor(LEASES, request.ttl)
if not request.isStream then return reply(state.generation, state.time, verdicts) end

for _, name in ipairs(request.unpins) do redis.call('HDEL', PINS, name) end
for _, pin in ipairs(request.pins) do
  redis.call('HSET', PINS, pin.name, digits(math.min(pin.id, state.head)) .. ' ' .. digits(now + pin.ttl))
  keepFor(PINS, pin.ttl)
end
local floor, floorId = floorOf(PINS)
return reply(state.generation, state.time, verdicts, state.trimmed, state.total, state.total - state.trimmedTotal,
  state.version, floor, floorId, exchangeListings(), state.sealedTo, state.movedTo)
`,
);
