-- Remembers that something happened.
-- 'ask' and 'claim' return for how many more microseconds another event is remembered, or 0 if none is.
local events = KEYS[1] -- sorted set: the latest occurrences, by time
local action, occurrence, within = ARGV[1], ARGV[2], tonumber(ARGV[3])
local call = redis.call
local KEPT = 8 -- more than one, so that taking an event back uncovers the one before it

if action == 'forget' then return call('ZREM', events, occurrence) end

if action ~= 'remember' then
  local newest = call('ZRANGE', events, 0, 1, 'REV', 'WITHSCORES')
  local happened_at = newest[newest[1] == occurrence and 4 or 2] -- a retry is not its own past
  local left = happened_at and math.max(happened_at + within - now, 0) or 0
  if left > 0 or action == 'ask' or explaining then return left end
end

hold(events, within)
call('ZADD', events, now, occurrence)
call('ZREMRANGEBYRANK', events, 0, -KEPT - 1)
expire(events, within)
return 0
