-- The start of every script. KEYS[1] is the prefix of the keys; bus/keys.py says what each one holds.
local prefix, call, unpack, format = KEYS[1], redis.call, unpack, string.format -- a global is slow to read

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A whole number as text. Left to itself, Redis takes the slow way that is meant for fractions.
local function digits(number)
  return format('%d', number)
end

local function as_map(list)
  local map = {}
  for i = 1, #list, 2 do map[list[i]] = list[i + 1] end
  return map
end

-- The rule for every cap: a source may add to it while ten times the free room is more than it holds.
-- Alone it gets ten elevenths, and the rest is kept for sources that hold less.
local function has_room(cap, total, own)
  return total + own / 10 < cap
end

-- A shard's meter holds its totals. For each total, a sorted set of shares says which sources hold how much.
local meter = prefix .. 'meter'

local function add_share(total, source, amount)
  local shares = prefix .. 'shares:' .. total
  if tonumber(call('ZINCRBY', shares, digits(amount), source)) <= 0 then call('ZREM', shares, source) end
end

-- Recent verdicts are counted by periods of `remember`, and those of a past period expire evenly through the
-- next. Returns how much of this period's count, and of the earlier one's, still stands.
local function recent_weights(now, since, remember_ms)
  local age = math.max(now - since, 0) / remember_ms
  return math.max(0, math.min(1, 2 - age)), math.max(0, 1 - age)
end

-- The name of a packed header's list (see order.lua), if it has an order key.
local function order_name(packed)
  if not packed:find('order_key', 1, true) then return end
  local is_read, header = pcall(cmsgpack.unpack, packed)
  if not is_read or type(header) ~= 'table' or type(header.order_key) ~= 'string' or header.order_key == '' then
    return
  end
  local source = type(header.source) == 'string' and header.source or ''
  return source:gsub('[^%w_.~-]', function(byte) return ('%%%02X'):format(byte:byte()) end) .. ':' .. header.order_key
end

