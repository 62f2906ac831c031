#!lua flags=allow-oom
-- Runs one command and records it as an act, unless it answers 0. ARGV: the act, then the command, if any.
local reply = #ARGV > 1 and call(unpack(ARGV, 2))
if reply ~= 0 then record_act(ARGV[1]) end
return reply
