#!lua flags=allow-oom
-- Saves the ledger and marks reviews as announced, in one step, and only for the sender that has the right.
-- ARGV: the sender, the ledger, the outbox, then each review's id.
if call('GET', prefix .. 'alert-sender') ~= ARGV[1] then return 0 end
call('SET', prefix .. 'alerts', ARGV[2], 'EX', 30 * 86400)

local announced = prefix .. 'alerted-' .. ARGV[3]
for i = 4, #ARGV do
  local lapses_at = call('ZSCORE', prefix .. 'reviews', ARGV[i])
  if lapses_at then call('ZADD', announced, lapses_at, ARGV[i]) end
end
call('ZREMRANGEBYSCORE', announced, 0, digits(now_ms()))
local last = call('ZRANGE', announced, -1, -1, 'WITHSCORES')[2]
if last then call('PEXPIREAT', announced, digits(tonumber(last))) end
return 1
