#!lua flags=no-writes
-- The fleet's counters for a run of minutes. ARGV: the first, the last, and the fields to read (none: all).
local minutes = {}
for minute = tonumber(ARGV[1]), tonumber(ARGV[2]) do
  local key, found = prefix .. 'minute:' .. digits(minute), {}
  if #ARGV == 2 then
    found = call('HGETALL', key)
  elseif call('EXISTS', key) == 1 then
    for i, value in ipairs(call('HMGET', key, unpack(ARGV, 3))) do
      if value then found[#found + 1], found[#found + 2] = ARGV[i + 2], value end
    end
  end
  minutes[#minutes + 1] = found
end
return minutes
