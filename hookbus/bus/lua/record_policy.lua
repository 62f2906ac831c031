#!lua flags=allow-oom
-- Records a version of the policy as an act, unless it is the latest already.
-- ARGV: its digest, the most versions to list, the most acts, then the act's fields.
local versions = prefix .. 'policy-versions'
local latest = call('LINDEX', versions, 0)
if latest and latest:match(' (.*)') == ARGV[1] then return end
local act = call('XADD', prefix .. 'acts', 'MAXLEN', '~', ARGV[3], '*', unpack(ARGV, 4))
call('LPUSH', versions, act .. ' ' .. ARGV[1])
call('LTRIM', versions, 0, ARGV[2] - 1)
