/** A pin is stored as `id expires`. */
export const PINS = `
-- The name and id of the unexpired pin with the least id. It sweeps the expired ones.
local function floorOf(key)
  local floor, least = false, false
  for name, pin in pairs(hash(key)) do
    local id, expires = string.match(pin, '^(%S+) (%d+)$')
    id = tonumber(id)
    if tonumber(expires) <= now then
      redis.call('HDEL', key, name)
    elseif not floor or id < least or (id == least and name < floor) then
      floor, least = name, id
    end
  end
  return floor, least
end
`;
