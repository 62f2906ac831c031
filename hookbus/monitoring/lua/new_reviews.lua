#!lua flags=no-writes
-- The ids of the waiting reviews that no alert has announced, those that lapse first coming first.
local now, ids = now_ms(), {}
local found = call('ZDIFF', 2, prefix .. 'reviews', prefix .. 'alerted-reviews', 'WITHSCORES')
for i = 1, #found, 2 do
  if tonumber(found[i + 1]) > now then ids[#ids + 1] = found[i] end
end
return ids
