#!lua flags=allow-oom
-- Stores a token and records that, unless its name is in use or there are too many.
-- A token that has expired gives way to a new one of its name.
local act, digest, stored, may_share_name, most = unpack(ARGV)
local tokens, new, expired = prefix .. 'tokens', cjson.decode(stored), {}
local all = call('HGETALL', tokens)
for i = 1, #all, 2 do
  local other = cjson.decode(all[i + 1])
  if other.name == new.name then
    if other.expires_at and other.expires_at <= new.created_at then
      expired[#expired + 1] = all[i]
    elseif may_share_name ~= '1' then
      return 'taken'
    elseif other.role ~= new.role then
      return 'other role'
    end
  end
end
if #all / 2 - #expired >= tonumber(most) then return 'full' end
for _, old in ipairs(expired) do
  call('HDEL', tokens, old)
  call('HDEL', tokens .. ':heard', old)
end
call('HSET', tokens, digest, stored)
record_act(act)
return 'added'
