#!lua flags=allow-oom
-- Stores a freeze and records it. Returns 0 if too many are in force.
local act, field, freeze, most = unpack(ARGV)
local frozen = prefix .. 'frozen'
if field ~= 'all' and call('HEXISTS', frozen, field) == 0 and call('HLEN', frozen) >= tonumber(most) then return 0 end
call('HSET', frozen, field, freeze)
record_act(act)
return 1
