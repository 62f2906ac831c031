#!lua flags=allow-oom
-- Lets any consumer have at once what this one holds.
-- ARGV: group, the name of its key, consumer, how much of a gap it has reported; then "all", or entries.
local group, state, consumer, reported = ARGV[1], prefix .. ARGV[2], ARGV[3], tonumber(ARGV[4])
local stream = prefix .. 'results'

if call('HGET', state, 'reporter') == consumer then
  call('HINCRBY', state, 'gap', digits(-math.min(reported, call('HGET', state, 'gap'))))
  call('HDEL', state, 'reporter', 'reporter_since')
end

local function release(first, last)
  local held = redis.pcall('XPENDING', stream, group, first, last, 10000, consumer) -- the group may be gone
  for _, pending in ipairs(held) do
    -- Claiming an entry that was trimmed forgets it, so it is counted here.
    if #call('XCLAIM', stream, group, consumer, 0, pending[1], 'TIME', 1, 'JUSTID') == 0 then
      call('HINCRBY', state, 'gap', 1)
    end
  end
  return #held
end

if ARGV[5] ~= 'all' then
  for i = 5, #ARGV do release(ARGV[i], ARGV[i]) end
elseif release('-', '+') == 0 then
  redis.pcall('XGROUP', 'DELCONSUMER', stream, group, consumer)
end
