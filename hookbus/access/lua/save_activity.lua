#!lua flags=allow-oom
-- ARGV: JSON of {token's digest: its latest request}, and JSON of {reason: how many more were refused}.
for digest, heard in pairs(cjson.decode(ARGV[1])) do
  if call('HEXISTS', prefix .. 'tokens', digest) == 1 then call('HSET', prefix .. 'tokens:heard', digest, heard) end
end
for reason, count in pairs(cjson.decode(ARGV[2])) do
  call('HINCRBY', prefix .. 'refused-tokens', reason, digits(count))
end
