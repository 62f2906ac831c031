#!lua flags=allow-oom
-- Adds entries to one of a shard's streams, unless a ledger shows that they were added before.
-- ARGV: the stream, the ledger, its most keys, its age in seconds; then each entry's key and packed fields.
local stream, ledger, most, age = ARGV[1], prefix .. 'added:' .. ARGV[2], ARGV[3], ARGV[4]
local now, added = digits(now_ms()), 0
for i = 5, #ARGV, 2 do
  if call('ZADD', ledger, 'NX', now, ARGV[i]) == 1 then
    call('XADD', prefix .. stream, '*', unpack(cmsgpack.unpack(ARGV[i + 1])))
    if stream == 'results' then call('HINCRBY', prefix .. 'meter', 'results_written', #ARGV[i + 1]) end
    added = added + 1
  end
end
call('ZREMRANGEBYRANK', ledger, 0, -most - 1)
call('EXPIRE', ledger, age)
return added
