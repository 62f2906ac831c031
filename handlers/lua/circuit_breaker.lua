-- closed --(enough failures)--> open --(cooldown)--> one trial --(success)--> closed
--                                 ^------------------(failure)---'
-- 'ask' returns 0 if the call may go ahead, else the microseconds until it is worth asking again.
local circuit = KEYS[1] -- hash, absent while closed: open_until, and trial with trial_until
local failures = KEYS[2] -- sorted set: the failures since it closed, by time
local heard = KEYS[3] -- sorted set: the latest reports that were acted on, by time
local action, occurrence = ARGV[1], ARGV[2]
local enough, per, cooldown = tonumber(ARGV[3]), tonumber(ARGV[4]), tonumber(ARGV[5])
local call, DAY, REPORTS_HEARD = redis.call, 86400e6, 1000

local state = call('HMGET', circuit, 'open_until', 'trial', 'trial_until')
local open_until, trial, trial_until = tonumber(state[1]), state[2], tonumber(state[3])

-- A circuit that nobody has tried for a day is closed. This says so on a clock where no key expires.
local is_closed = not open_until or now >= (trial_until or open_until) + DAY
local is_on_trial = not is_closed and trial and now < trial_until

local function open()
  hold(circuit, cooldown + DAY)
  call('DEL', circuit, failures)
  call('HSET', circuit, 'open_until', now + cooldown)
  expire(circuit, cooldown + DAY)
end

local function is_news()
  local kept_for = math.max(per, cooldown) + 600e6
  hold(circuit, kept_for)
  local added = call('ZADD', heard, 'NX', now, occurrence)
  call('ZREMRANGEBYRANK', heard, 0, -REPORTS_HEARD - 1)
  expire(heard, kept_for)
  return added == 1
end

if action == 'ask' then
  if is_closed then return 0 end
  if now < open_until then return open_until - now end
  if is_on_trial and trial ~= occurrence then return trial_until - now end
  if not explaining then
    hold(circuit, cooldown + DAY)
    call('HSET', circuit, 'trial', occurrence, 'trial_until', now + cooldown)
    expire(circuit, cooldown + DAY)
  end
elseif action == 'withdraw' then
  if trial == occurrence then call('HDEL', circuit, 'trial') end
elseif action == 'success' then
  -- A trial that reports late is still believed, so a tool that is slower than the cooldown can recover.
  if not is_closed and trial and is_news() then call('DEL', circuit) end
elseif is_news() then -- a failure
  if is_closed then
    call('ZADD', failures, now, occurrence)
    call('ZREMRANGEBYRANK', failures, 0, -enough - 1)
    expire(failures, per)
    if call('ZCOUNT', failures, now - per + 1, '+inf') >= enough then open() end
  elseif trial then
    open()
  end
end
return 0
