#!lua flags=no-writes
-- One shard's totals, each with its largest shares; then, for each lane, the entries that each consumer holds.
local MOST_SOURCES = 20
local function gauge(name) return tonumber(call('HGET', meter, name)) or 0 end

local function largest(total, weight, found)
  local shares = call('ZRANGE', prefix .. 'shares:' .. total, 0, MOST_SOURCES - 1, 'REV', 'WITHSCORES')
  for i = 1, #shares, 2 do found[#found + 1] = {shares[i], shares[i + 1] * weight} end
  return found
end

local function standing(total, amount)
  return {total, amount or gauge(total), largest(total, 1, {})}
end

local function recent(unit)
  local new, old = recent_weights(now_ms(), gauge('recent_since'), math.max(gauge('limit:remember'), 1) * 1000)
  local amount = gauge('recent_' .. unit) * new + gauge('earlier_' .. unit) * old
  return {'recent_' .. unit, amount, largest('recent_' .. unit, new, largest('earlier_' .. unit, old, {}))}
end

local totals, lanes = {standing('dead_entries'), standing('dead_bytes'), recent('bytes'), recent('ms')}, {}
for _, lane in ipairs({'waiting', 'emitted'}) do
  table.insert(totals, standing(lane .. '_entries', call('XLEN', prefix .. lane)))
  table.insert(totals, standing(lane .. '_bytes'))
  table.insert(lanes, redis.pcall('XPENDING', prefix .. lane, 'workers')[4] or {}) -- at first there is no group
end
return {totals, lanes}
