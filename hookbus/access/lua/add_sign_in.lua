#!lua flags=allow-oom
-- Stores a sign-in link or a session, and ends the token's oldest past the limit.
-- People must be able to sign in to a bus that is full, to mend it.
local key, list, stored, seconds, most = unpack(ARGV)
call('SET', key, stored, 'EX', seconds)
if call('RPUSH', list, key) > tonumber(most) then call('DEL', call('LPOP', list)) end
call('EXPIRE', list, seconds)
