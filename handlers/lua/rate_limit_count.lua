-- A sliding window in which every event costs 1.
-- Returns 0 if the event fits, else the microseconds until it would, or NEVER.
local events = KEYS[1] -- sorted set: occurrence, by when it was counted
local action, occurrence, per, limit = ARGV[1], ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[4])
local call, NEVER, SWEEP = redis.call, -1, 100

-- An earlier attempt's charge goes first, so that an event counts once however often it runs.
if not explaining then call('ZREM', events, occurrence) end
if action == 'refund' then return 0 end

-- The window is full for as long as it holds the limit-th newest event.
local wait = NEVER
if limit > 0 then
  local rank = '-' .. ARGV[4]
  local counted_at = call('ZRANGE', events, rank, rank, 'WITHSCORES')[2]
  wait = counted_at and math.max(counted_at + per - now, 0) or 0
end
local is_counted = wait == 0 or action == 'overdraw'
if is_counted then hold(events, per) end
if explaining then return wait end

if is_counted then
  call('ZADD', events, now, occurrence)
  local outside = call('ZCOUNT', events, '-inf', now - per)
  if outside > 0 then call('ZREMRANGEBYRANK', events, 0, math.min(outside, SWEEP) - 1) end
end
expire(events, per)
return wait
