#!lua flags=allow-oom
-- Keeps one shard within its limits. Of all workers, one does this each second and gets the time; others get 0.
-- ARGV: the results' age in milliseconds, then the shard's limits, for a meter that lacks them.
local TURN_MS, IDLE_CONSUMER_MS = 900, 10000
local turn_left = call('PTTL', prefix .. 'tidied')
if turn_left > 0 and turn_left <= TURN_MS then return 0 end -- any longer, and the clock was set back
call('SET', prefix .. 'tidied', '1', 'PX', TURN_MS)

local results, marks, age, now = prefix .. 'results', prefix .. 'result-marks', tonumber(ARGV[1]), now_ms()
for i = 2, #ARGV, 2 do call('HSETNX', meter, ARGV[i], ARGV[i + 1]) end
local function gauge(name) return tonumber(call('HGET', meter, name)) or 0 end

-- A clock that is never set back, as the server's can be.
local steady = now + call('HINCRBY', meter, 'clock_set_back', digits(math.max(gauge('trimmed_at') - now, 0)))
call('HSET', meter, 'trimmed_at', digits(now))

-- A stream does not know its size, and its ids stand still while the clock is behind them. So marks note how
-- many bytes had been written by which entry, and when.
local function read_mark(index)
  local ms, number, written, at = (call('LINDEX', marks, index) or ''):match('(%d+)-(%d+) (%d+) ?(%d*)')
  return ms and {ms = ms, number = number, written = tonumber(written), at = tonumber(at) or tonumber(ms)}
end

local written, cap, last = gauge('results_written'), gauge('limit:results_bytes'), read_mark(-1)
local unmarked = written - (last and last.written or gauge('results_trimmed'))
if unmarked > cap / 256 or (unmarked > 0 and (not last or steady - last.at > age / 256)) then
  local newest = call('XREVRANGE', results, '+', '-', 'COUNT', 1)[1]
  if newest then call('RPUSH', marks, newest[1] .. ' ' .. digits(written) .. ' ' .. digits(steady)) end
end
for mark in function() return read_mark(0) end do
  local is_too_old = steady - mark.at > age
  if not is_too_old and written - gauge('results_trimmed') <= cap then break end
  call('XTRIM', results, 'MINID', mark.ms .. '-' .. digits(mark.number + (is_too_old and 1 or 0)))
  call('LPOP', marks)
  call('HSET', meter, 'results_trimmed', digits(mark.written))
end
call('XTRIM', results, 'MINID', digits(math.max(0, now - age)))

-- Begin a new period of recent counts.
local period, since = gauge('limit:remember') * 1000, gauge('recent_since')
if now - since >= period or since > now then
  local still_counts = now - since < 2 * period
  for _, unit in ipairs({'bytes', 'ms'}) do
    call('HSET', meter, 'earlier_' .. unit, still_counts and digits(gauge('recent_' .. unit)) or 0, 'recent_' .. unit, 0)
    local recent, earlier = prefix .. 'shares:recent_' .. unit, prefix .. 'shares:earlier_' .. unit
    call('UNLINK', earlier)
    if call('EXISTS', recent) == 1 then call('RENAME', recent, earlier) end
  end
  call('HSET', meter, 'recent_since', digits(now))
end

-- If somebody deleted a stream, what was counted for it would otherwise stay for ever.
local function forget_counts(name, ...)
  call('HSET', meter, name .. '_bytes', 0)
  call('UNLINK', prefix .. 'shares:' .. name .. '_entries', prefix .. 'shares:' .. name .. '_bytes', ...)
end

for _, lane in ipairs({'waiting', 'emitted'}) do
  local stream = prefix .. lane
  if call('XLEN', stream) == 0 then forget_counts(lane, prefix .. 'progress:' .. lane) end
  for _, consumer in ipairs(redis.pcall('XINFO', 'CONSUMERS', stream, 'workers')) do
    local name, pending, idle = consumer[2], consumer[4], consumer[6]
    if pending == 0 and (idle > IDLE_CONSUMER_MS or not is_worker(name)) then
      call('XGROUP', 'DELCONSUMER', stream, 'workers', name)
    end
  end
end
if call('XLEN', prefix .. 'dead') == 0 then
  forget_counts('dead', prefix .. 'dead-bodies')
  call('HSET', meter, 'dead_entries', 0)
end

-- Nor may an event wait for ever behind one that went without passing its turn on.
for _, name in ipairs(call('SRANDMEMBER', prefix .. 'orders-held', 100)) do
  if not release_first(name) then call('SREM', prefix .. 'orders-held', name) end
end
return now
