#!lua flags=allow-oom
-- Gives back the approval that an event used, as the event was not allowed after all.
local digest, exact_digest, occurrence = unpack(ARGV)
local id = call('GET', prefix .. 'review-of:' .. digest) or call('GET', prefix .. 'review-of:' .. exact_digest)
if id and call('HGET', prefix .. 'review:' .. id, 'used_by') == occurrence then
  call('HDEL', prefix .. 'review:' .. id, 'used_by', 'used_as', 'used_at')
end
