#!lua flags=allow-oom
-- Hands a consumer the oldest deferred entries of the sources that it has room for.
-- ARGV: consumer; then for each lane: its name, and a msgpack map from source to how many to take.
-- Returns for each lane the entries, and how many each source still has deferred.
local consumer, by_lane = ARGV[1], {}

for i = 2, #ARGV, 2 do
  local stream, progress, taken, left = prefix .. ARGV[i], prefix .. 'progress:' .. ARGV[i], {}, {}
  for source, count in pairs(cmsgpack.unpack(ARGV[i + 1])) do
    for _, each in ipairs(redis.pcall('XPENDING', stream, 'workers', '-', '+', count, DEFERRED .. source)) do
      local entry, _, _, deliveries = unpack(each)
      local found = call('XCLAIM', stream, 'workers', consumer, 0, entry, 'RETRYCOUNT', deliveries)[1]
      if found then table.insert(taken, {entry, found[2], deliveries, call('HGET', progress, entry) or ''}) end
    end
  end
  for _, owner in ipairs(redis.pcall('XPENDING', stream, 'workers')[4] or {}) do
    if owner[1]:sub(1, #DEFERRED) == DEFERRED then table.insert(left, {owner[1]:sub(#DEFERRED + 1), tonumber(owner[2])}) end
  end
  table.insert(by_lane, {taken, left})
end
return by_lane
