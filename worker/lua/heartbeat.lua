#!lua flags=allow-oom
-- A worker's heartbeat. It says that the worker lives, adds its counts, and returns what it must obey.
-- `stance` is "join" or "replace" the first time, then "stay", and "leave" at the end.
local consumer, hooks, stance, about, handlers, version, shards, secret = unpack(ARGV, 1, 8)
local now, workers, worker = now_ms(), prefix .. 'workers', prefix .. 'worker:' .. consumer
local name, live = prefix .. 'hooks-name', prefix .. 'hooks-live'
local LIVE_MS, DAY_MS, MOST_COUNTERS = 3000, 86400000, 4000

if #ARGV > 8 then
  local totals, minute = prefix .. 'metrics', prefix .. 'minute:' .. digits(math.floor(now / 60000))
  local is_full = call('HLEN', totals) >= MOST_COUNTERS -- handlers come and go, and their counters stay
  for i = 9, #ARGV, 2 do
    local counter, kind = ARGV[i], ARGV[i]:match('^step:%a+:') or ARGV[i]:match('^step_ms:')
    call('HINCRBYFLOAT', minute, counter, ARGV[i + 1])
    if is_full and kind and call('HEXISTS', totals, counter) == 0 then counter = kind .. '(other)' end
    call('HINCRBYFLOAT', totals, counter, ARGV[i + 1])
  end
  call('PEXPIRE', totals, 30 * DAY_MS)
  call('PEXPIRE', minute, DAY_MS + 120000)
end

call('ZREMRANGEBYSCORE', workers, 0, digits(now - LIVE_MS))
if stance == 'leave' then
  call('ZREM', workers, consumer)
  call('DEL', worker)
  if call('EXISTS', workers) == 0 then call('DEL', live) end
  return {}
end

local ruling = call('GET', name)
if ruling ~= hooks and (not ruling or stance == 'replace' or (stance == 'join' and call('EXISTS', live) == 0)) then
  call('SET', name, hooks)
  ruling = hooks
end
if ruling == hooks then call('SET', live, '1', 'PX', LIVE_MS) end

if ruling == hooks or stance == 'stay' then
  call('ZADD', workers, digits(now), consumer)
  call('HSET', worker, 'about', about)
  if handlers ~= '' then call('HSET', worker, 'handlers', handlers) end
  call('PEXPIRE', workers, 3 * LIVE_MS)
  call('PEXPIRE', worker, 3 * LIVE_MS)
end

-- After a flush, the bus is made again as it was.
call('HSETNX', prefix .. 'bus', 'v', version)
call('HSETNX', prefix .. 'bus', 'shards', shards)
call('SETNX', prefix .. 'secret', secret)

return {
  ruling,
  call('HEXISTS', worker, 'handlers'),
  call('GET', prefix .. 'secret'),
  call('HGETALL', prefix .. 'bus'),
  call('HGETALL', prefix .. 'frozen'),
  call('HGETALL', prefix .. 'registered'),
  call('EXISTS', prefix .. 'reviews-to-run'),
}
