#!lua flags=no-writes
-- The ids of the waiting reviews that an outbox has not dealt with, those that lapse first coming first.
-- ARGV: the outbox.
local now, ids = now_ms(), {}
local found = call('ZDIFF', 2, prefix .. 'reviews', prefix .. 'alerted-' .. ARGV[1], 'WITHSCORES')
for i = 1, #found, 2 do
  if tonumber(found[i + 1]) > now then ids[#ids + 1] = found[i] end
end
return ids
