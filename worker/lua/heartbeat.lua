#!lua flags=allow-oom
-- A worker's heartbeat. It says that the worker lives, adds its counts, and returns what it must obey.
-- `stance` is "stay", or "leave" at the end. The first time it is "first" (it found no live workers), "join"
-- (it runs their policy, and has taken their claim) or "replace".
local consumer, claim, stance, about, handlers, policy, records = unpack(ARGV, 1, 7)
local version, shards, secret, known_epoch = unpack(ARGV, 8, 11) -- the counts follow
local now, workers, worker = now_ms(), prefix .. 'workers', prefix .. 'worker:' .. consumer
local name, live = prefix .. 'hooks-name', prefix .. 'hooks-live'
local LIVE_MS, DAY_MS, MOST_COUNTERS = 3000, 86400000, 4000

local function add_counts()
  local totals, minute = prefix .. 'metrics', prefix .. 'minute:' .. digits(math.floor(now / 60000))
  local is_full = call('HLEN', totals) >= MOST_COUNTERS -- handlers come and go, and their counters stay
  for i = 12, #ARGV, 2 do
    local counter, kind = ARGV[i], ARGV[i]:match('^step:%a+:') or ARGV[i]:match('^step_ms:')
    call('HINCRBYFLOAT', minute, counter, ARGV[i + 1])
    if is_full and kind and call('HEXISTS', totals, counter) == 0 then counter = kind .. '(other)' end
    call('HINCRBYFLOAT', totals, counter, ARGV[i + 1])
  end
  call('PEXPIRE', totals, 30 * DAY_MS)
  call('PEXPIRE', minute, DAY_MS + 120000)
end
if #ARGV > 11 then pcall(add_counts) end -- verdicts wait for a heartbeat, so broken metrics must not fail it

local epoch = call('GET', prefix .. 'epoch')
if known_epoch ~= '' and epoch ~= known_epoch then return 'lost' end
if not epoch then
  epoch = consumer:sub(-12) .. '-' .. digits(now)
  call('SET', prefix .. 'epoch', epoch)
end

-- With no handlers to show, it would look like another policy's worker, and the others would stop for it.
if handlers == '' and stance ~= 'leave' and call('HEXISTS', worker, 'handlers') == 0 then return 'undescribed' end

call('ZREMRANGEBYSCORE', workers, 0, digits(now - LIVE_MS))
call('ZREMRANGEBYSCORE', workers, digits(now + LIVE_MS), '+inf') -- the server's clock was set back
if stance == 'leave' then call('ZREM', workers, consumer) end
if call('EXISTS', workers) == 0 then call('DEL', live) end
if stance == 'leave' then
  call('DEL', worker)
  return 'left'
end

local ruling = call('GET', name)
if stance == 'first' and call('EXISTS', live) == 1 then return 'refused' end -- another came just before
if not ruling or stance == 'first' or stance == 'replace' then
  call('SET', name, claim)
  ruling = claim
end
if ruling == claim then
  call('SET', live, '1', 'PX', LIVE_MS)
elseif stance == 'join' then
  return 'refused'
end

local was_live = 1 - call('ZADD', workers, digits(now), consumer)
call('HSET', worker, 'about', about)
if handlers ~= '' then call('HSET', worker, 'handlers', handlers, 'policy', policy, 'records', records) end
call('PEXPIRE', workers, 3 * LIVE_MS)
call('PEXPIRE', worker, 3 * LIVE_MS)

-- After a flush, the bus is made again as it was.
call('HSETNX', prefix .. 'bus', 'v', version)
call('HSETNX', prefix .. 'bus', 'shards', shards)
call('SETNX', prefix .. 'secret', secret)

return {
  ruling,
  was_live,
  call('GET', prefix .. 'secret'),
  epoch,
  call('HGETALL', prefix .. 'bus'),
  call('HGETALL', prefix .. 'frozen'),
  call('HGETALL', prefix .. 'registered'),
  call('EXISTS', prefix .. 'reviews-to-run', prefix .. 'reviews-to-record'),
}
