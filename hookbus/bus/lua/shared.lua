-- The start of every script. KEYS[1] is the prefix of the keys; bus/keys.py says what each one holds.
local prefix, call = KEYS[1], redis.call

local function now_ms()
  local time = call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- A whole number as text. Left to itself, Redis takes the slow way that is meant for fractions.
local function digits(number)
  return string.format('%d', number)
end

-- The rule for every cap: a source may add to it while ten times the free room is more than it holds.
-- Alone it gets ten elevenths, and the rest is kept for sources that hold less.
local function has_room(cap, total, own)
  return total + own / 10 < cap
end

