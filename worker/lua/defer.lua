#!lua flags=allow-oom
-- Sets aside a consumer's entries whose sources have their share of it. Any worker with room takes them later.
-- ARGV: lane, consumer; then for each entry its id and its source.
local stream = prefix .. ARGV[1]
local own, owned = redis.pcall('XPENDING', stream, 'workers', '-', '+', 100000, ARGV[2]), {}
if own.err and not own.err:find('^NOGROUP') then return own end
for _, each in ipairs(own) do owned[each[1]] = true end

for i = 3, #ARGV, 2 do
  if owned[ARGV[i]] then call('XCLAIM', stream, 'workers', DEFERRED .. ARGV[i + 1], 0, ARGV[i], 'JUSTID') end
end
