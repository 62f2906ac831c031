#!lua flags=allow-oom
-- Keeps one shard within its limits. Of all workers, one does this each second; the others get 0.
-- ARGV: the results' age in milliseconds, then the shard's limits, for a meter that lacks them.
if not call('SET', prefix .. 'tidied', '1', 'NX', 'PX', 900) then return 0 end
local meter, results, marks, now = prefix .. 'meter', prefix .. 'results', prefix .. 'result-marks', now_ms()
local IDLE_CONSUMER_MS = 10000

for i = 2, #ARGV, 2 do call('HSETNX', meter, ARGV[i], ARGV[i + 1]) end
local function gauge(name) return tonumber(call('HGET', meter, name)) or 0 end

local function read_mark(index)
  local entry, written = (call('LINDEX', marks, index) or ''):match('(%S+) (%d+)')
  return entry, tonumber(written) or 0
end

-- A stream does not know its size. So marks note how many bytes had been written by which entry.
local written, cap = gauge('results_written'), gauge('limit:results_bytes')
local newest = call('XREVRANGE', results, '+', '-', 'COUNT', 1)[1]
if newest and written - select(2, read_mark(-1)) > cap / 256 then
  call('RPUSH', marks, newest[1] .. ' ' .. digits(written))
end
local trimmed = gauge('results_trimmed')
while written - trimmed > cap do
  local entry, written_then = read_mark(0)
  if not entry then break end
  call('XTRIM', results, 'MINID', entry)
  call('LPOP', marks)
  trimmed = written_then
  call('HSET', meter, 'results_trimmed', digits(trimmed))
end
call('XTRIM', results, 'MINID', digits(math.max(0, now - ARGV[1])))

local period, since = gauge('limit:remember') * 1000, gauge('recent_since')
if now - since >= period then
  local earlier = now - since < 2 * period and gauge('recent_bytes') or 0
  call('HSET', meter, 'earlier_bytes', digits(earlier), 'recent_bytes', 0, 'recent_since', digits(now))
end

for _, lane in ipairs({'waiting', 'emitted'}) do
  local stream = prefix .. lane
  -- If somebody deleted a stream, what was counted for it would otherwise stay for ever.
  if call('XLEN', stream) == 0 then
    call('HSET', meter, lane .. '_bytes', 0)
    call('DEL', prefix .. 'progress:' .. lane)
  end
  for _, consumer in ipairs(redis.pcall('XINFO', 'CONSUMERS', stream, 'workers')) do
    local name, pending, idle = consumer[2], consumer[4], consumer[6]
    if pending == 0 and idle > IDLE_CONSUMER_MS then call('XGROUP', 'DELCONSUMER', stream, 'workers', name) end
  end
end
if call('XLEN', prefix .. 'dead') == 0 then
  call('HSET', meter, 'dead_entries', 0, 'dead_bytes', 0)
  call('DEL', prefix .. 'dead-bodies')
end
return now
