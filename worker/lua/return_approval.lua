#!lua flags=allow-oom
-- Gives back the approval that an event used, as the event was not allowed after all. ARGV: digest, occurrence.
local id = call('GET', prefix .. 'review-of:' .. ARGV[1])
if id and call('HGET', prefix .. 'review:' .. id, 'used_by') == ARGV[2] then
  call('HDEL', prefix .. 'review:' .. id, 'used_by')
end
