#!lua
-- Stores a registered hook, unless its name is in use or there are too many.
-- ARGV: name, the hook as JSON, the most hooks, the most bytes in all.
local registered = prefix .. 'registered'
if call('HEXISTS', registered, ARGV[1]) == 1 then return 'taken' end
local hooks, bytes = call('HVALS', registered), #ARGV[2]
for _, hook in ipairs(hooks) do bytes = bytes + #hook end
if #hooks >= tonumber(ARGV[3]) or bytes > tonumber(ARGV[4]) then return 'full' end
call('HSET', registered, ARGV[1], ARGV[2])
return 'added'
