#!lua flags=allow-oom
-- Moves an archive's head on. Returns 0 if a writer of another copy of that archive has moved it.
-- ARGV: the archive's id, the seq and hash that this writer saved last, the head, and the most archives.
local heads, id, seq, hash, head, most = prefix .. 'archives', unpack(ARGV)

-- A head that is behind ours is no conflict: a failover can take it back.
local stored = call('HGET', heads, id)
if stored and stored ~= head then
  stored = cjson.decode(stored)
  if stored.seq >= tonumber(seq) and stored.hash ~= hash then return 0 end
end

if not stored and call('HLEN', heads) >= tonumber(most) then
  local all, stalest, earliest = call('HGETALL', heads), nil, nil
  for i = 1, #all, 2 do
    local at = cjson.decode(all[i + 1]).at
    if not earliest or at < earliest then stalest, earliest = all[i], at end
  end
  call('HDEL', heads, stalest)
end
call('HSET', heads, id, head)
return 1
