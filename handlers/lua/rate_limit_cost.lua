-- A sliding window in which each event has a cost of its own. No run does more than a fixed amount of work.
-- Returns 0 if the event fits, else the microseconds until it would, or NEVER, or AGAIN to be run once more.
local events = KEYS[1] -- sorted set: occurrence, by when it was charged
local costs = KEYS[2] -- hash: occurrence -> its cost and its slice
local totals = KEYS[3] -- hash: 'all', and each slice of the window by its end -> the sum of those costs
local action, occurrence, per = ARGV[1], ARGV[2], tonumber(ARGV[3])
local call, NEVER, AGAIN = redis.call, -1, -2
local SWEEP, WALK, SLICES = 200, 32, 100

-- An amount is {units, trillionths}. Both stay whole numbers that Lua's doubles hold exactly.
local TRILLION, ZERO = 1e12, {0, 0}

local function plus(amount, other, sign)
  local fraction = amount[2] + sign * other[2]
  return {amount[1] + sign * other[1] + math.floor(fraction / TRILLION), fraction % TRILLION}
end

local function exceeds(amount, other)
  return amount[1] > other[1] or (amount[1] == other[1] and amount[2] > other[2])
end

local function read(key, field)
  local packed = call('HGET', key, field)
  return packed and cmsgpack.unpack(packed) or ZERO
end

local function add_to_total(field, amount, sign)
  local total = plus(read(totals, field), amount, sign)
  if exceeds(total, ZERO) then
    call('HSET', totals, field, cmsgpack.pack(total))
  else
    call('HDEL', totals, field)
  end
end

local function forget(occurrences)
  if #occurrences == 0 then return end
  call('ZREM', events, unpack(occurrences)) -- first: out of memory, Redis goes by a script's first write
  local by_slice = {}
  for _, packed in ipairs(call('HMGET', costs, unpack(occurrences))) do
    if packed then
      local cost = cmsgpack.unpack(packed)
      by_slice[cost[3]] = plus(by_slice[cost[3]] or ZERO, cost, 1)
    end
  end
  for slice, amount in pairs(by_slice) do
    add_to_total(slice, amount, -1)
    add_to_total('all', amount, -1)
  end
  call('HDEL', costs, unpack(occurrences))
end

-- When the last of the oldest charges that add up to `excess` was made. Exact if it is among the first
-- `walk` of them; else the end of its slice, which is never too early and at most 1% of the window late.
local function charged_by(excess, walk)
  local oldest, freed = call('ZRANGE', events, 0, walk - 1, 'WITHSCORES'), ZERO
  for i = 1, #oldest, 2 do
    freed = plus(freed, read(costs, oldest[i]), 1)
    if not exceeds(excess, freed) then return tonumber(oldest[i + 1]) end
  end
  local fields, slices, sums = call('HGETALL', totals), {}, {}
  for i = 1, #fields, 2 do
    local slice = tonumber(fields[i])
    if slice then slices[#slices + 1], sums[slice] = slice, fields[i + 1] end
  end
  table.sort(slices)
  freed = ZERO
  for _, slice in ipairs(slices) do
    freed = plus(freed, cmsgpack.unpack(sums[slice]), 1)
    if not exceeds(excess, freed) then return math.min(slice, now) end
  end
  return now
end

-- An earlier attempt's charge goes first, so that an event costs once however often it runs.
if not explaining then forget({occurrence}) end
if action == 'refund' then return 0 end

local limit = {tonumber(ARGV[4]), tonumber(ARGV[5])}
local cost = {tonumber(ARGV[6]), tonumber(ARGV[7])}

local walk, is_swept = WALK, true
if explaining then
  walk = walk + call('ZCOUNT', events, '-inf', now - per)
else
  local outside = call('ZRANGE', events, '-inf', now - per, 'BYSCORE', 'LIMIT', 0, SWEEP)
  forget(outside)
  is_swept = #outside < SWEEP
end

local wait, excess = 0, plus(plus(read(totals, 'all'), cost, 1), limit, -1)
if exceeds(cost, limit) then
  wait = NEVER
elseif exceeds(excess, ZERO) then
  wait = math.max(charged_by(excess, walk) + per - now, 0)
  if wait > 0 and not is_swept then return AGAIN end
end
local is_charged = (wait == 0 or action == 'overdraw') and exceeds(cost, ZERO)
if is_charged then hold(events, per) end
if explaining then return wait end

if is_charged then
  local width = math.ceil(per / SLICES)
  local slice = (math.floor(now / width) + 1) * width
  call('ZADD', events, now, occurrence)
  call('HSET', costs, occurrence, cmsgpack.pack({cost[1], cost[2], slice}))
  add_to_total(slice, cost, 1)
  add_to_total('all', cost, 1)
end
-- The extra second keeps a short window from ending between one key and the next.
for _, key in ipairs(KEYS) do expire(key, per + 1e6) end
return wait
