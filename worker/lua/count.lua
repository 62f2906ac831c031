#!lua flags=allow-oom
-- Adds what a worker has finished to a shard's meter.
-- ARGV: bytes of results, bytes of verdicts, milliseconds; then those last two by source, as a msgpack map.
call('HINCRBY', meter, 'results_written', ARGV[1])
call('HINCRBY', meter, 'recent_bytes', ARGV[2])
call('HINCRBY', meter, 'recent_ms', ARGV[3])

local bytes, milliseconds = prefix .. 'shares:recent_bytes', prefix .. 'shares:recent_ms'
for source, amounts in pairs(cmsgpack.unpack(ARGV[4])) do
  call('ZINCRBY', bytes, digits(amounts[1]), source)
  if amounts[2] > 0 then call('ZINCRBY', milliseconds, digits(amounts[2]), source) end
end
local lifetime = 2 * (call('HGET', meter, 'limit:remember') or 120)
call('EXPIRE', bytes, lifetime)
call('EXPIRE', milliseconds, lifetime)
