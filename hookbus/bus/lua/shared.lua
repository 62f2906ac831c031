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

