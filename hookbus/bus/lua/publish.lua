#!lua
-- Adds events to a lane, unless they are known already or the shard is full.
-- ARGV: lane, reply name; then for each event: seen name, fingerprint, deadline or 0, header, data.
-- Returns the time, whether a worker serves the shard, and one answer for each event (see publishing.py).
local lane, reply, now = ARGV[1], ARGV[2], now_ms()
local stream, meter = prefix .. lane, prefix .. 'meter'

local gauges = call('HMGET', meter, 'limit:remember', 'limit:event_bytes', 'limit:backlog_entries',
  'limit:backlog_bytes', 'limit:dead_entries', 'limit:dead_bytes', 'limit:recent_bytes',
  lane .. '_bytes', 'dead_entries', 'dead_bytes', 'recent_bytes', 'earlier_bytes', 'recent_since')
if not gauges[1] then return redis.error_reply('NOBUS the shard has no limits yet') end
for i = 1, #gauges do gauges[i] = tonumber(gauges[i]) or 0 end
local remember, max_size, max_entries, max_bytes, max_dead, max_dead_bytes, max_recent,
  bytes, dead, dead_bytes, recent, earlier, recent_since = unpack(gauges)
remember = remember * 1000

-- Verdicts are counted by periods of `remember`. Those of a past period expire evenly through the next.
local age = (now - recent_since) / remember
local remembered = recent * math.max(0, math.min(1, 2 - age)) + earlier * math.max(0, 1 - age)

local entries, added = call('XLEN', stream), 0

local function take(seen, fingerprint, deadline, header, data)
  local size = #header + #data
  if size > max_size then return -1 end
  if entries >= max_entries or bytes + added + size > max_bytes then return -2 end
  if dead >= max_dead or dead_bytes >= max_dead_bytes then return -3 end
  if remembered > max_recent then return -4 end
  local timeout = 0
  if deadline == '0' then
    call('XADD', stream, '*', 'v', '1', 'event', header, 'data', data, 'fingerprint', fingerprint)
  else
    timeout = deadline - now
    if timeout <= 0 then return 0 end
    call('XADD', stream, '*', 'v', '1', 'event', header, 'data', data, 'fingerprint', fingerprint,
      'deadline', deadline, 'reply', reply)
  end
  call('SET', seen, fingerprint, 'PX', digits(remember + timeout))
  entries, added = entries + 1, added + size
  return 1
end

local answers = {now, call('EXISTS', prefix .. 'served')}
for i = 3, #ARGV, 5 do
  local seen = prefix .. 'seen:' .. ARGV[i]
  answers[#answers + 1] = call('GET', seen) or take(seen, unpack(ARGV, i + 1, i + 4))
end
-- Also when nothing was added: WAIT covers a duplicate only if this connection has written since.
call('HINCRBY', meter, lane .. '_bytes', digits(added))
return answers
