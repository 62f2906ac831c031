#!lua
-- Stores a token, unless its name is in use or there are too many.
-- ARGV: digest, the token's record, 1 if it may share its name, the most tokens.
local tokens, new = prefix .. 'tokens', cjson.decode(ARGV[2])
if call('HLEN', tokens) >= tonumber(ARGV[4]) then return 'full' end
for _, stored in ipairs(call('HVALS', tokens)) do
  local other = cjson.decode(stored)
  if other.name == new.name then
    if ARGV[3] ~= '1' then return 'taken' end
    if other.role ~= new.role then return 'other role' end
  end
end
call('HSET', tokens, ARGV[1], ARGV[2])
return 'added'
