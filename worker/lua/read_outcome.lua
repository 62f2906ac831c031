#!lua flags=no-writes
-- What is known of how an entry ends: its progress while it is in its lane, and afterwards its
-- deduplication record.
local lane, entry, dedup_name = unpack(ARGV)
if #call('XRANGE', prefix .. lane, entry, entry) > 0 then
  return {call('HGET', prefix .. 'progress:' .. lane, entry) or '', ''}
end
return {'', call('GET', prefix .. 'seen:' .. dedup_name) or ''}
