#!lua flags=no-writes
-- One shard's numbers, all of one moment, in the order of `LaneGauges` and `_read_shard` in status.py.
local now, meter = now_ms(), prefix .. 'meter'

local function metered(name)
  return tonumber(call('HGET', meter, name)) or 0
end

local function lane(name)
  local stream = prefix .. name
  local pending = redis.pcall('XPENDING', stream, 'workers') -- an error until a worker has made the group
  local in_hand, retrying = 0, call('ZCARD', prefix .. 'retries:' .. name)
  for _, consumer in ipairs(pending[4] or {}) do
    -- Entries that wait for their source's turn, or for their order key, are pending too.
    local is_waiting = consumer[1] == 'held' or string.sub(consumer[1], 1, 9) == 'deferred '
    if not is_waiting then in_hand = in_hand + tonumber(consumer[2]) end
  end
  local oldest = call('XRANGE', stream, '-', '+', 'COUNT', 1)[1]
  local age = oldest and math.max(now - tonumber(string.match(oldest[1], '%d+')), 0) or 0
  return {math.max(call('XLEN', stream) - in_hand - retrying, 0), in_hand, retrying, metered(name .. '_bytes'), age}
end

return {lane('waiting'), lane('emitted'), call('XLEN', prefix .. 'dead'), metered('dead_bytes'),
  call('XLEN', prefix .. 'results'), metered('results_gave_way_at')}
