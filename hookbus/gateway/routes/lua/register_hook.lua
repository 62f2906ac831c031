#!lua flags=allow-oom
-- Stores a registered hook and records that, unless its name is in use or there are too many.
local act, name, hook, most_hooks, most_bytes = unpack(ARGV)
local registered = prefix .. 'registered'
if call('HEXISTS', registered, name) == 1 then return 'taken' end
local hooks, bytes = call('HVALS', registered), #hook
for _, other in ipairs(hooks) do bytes = bytes + #other end
if #hooks >= tonumber(most_hooks) or bytes > tonumber(most_bytes) then return 'full' end
call('HSET', registered, name, hook)
record_act(act)
return 'added'
