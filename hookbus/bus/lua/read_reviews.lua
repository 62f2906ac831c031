#!lua flags=no-writes
-- The time, then the id and state of each of these reviews. ARGV: "ended" to leave out those that wait, then ids.
local now = now_ms()
local found = {now}
for i = 2, #ARGV do
  local review = prefix .. 'review:' .. ARGV[i]
  local state, lapses_at = unpack(call('HMGET', review, 'state', 'lapses_at'))
  if state and (ARGV[1] ~= 'ended' or state ~= 'pending' or tonumber(lapses_at) <= now) then
    found[#found + 1] = {ARGV[i], call('HGETALL', review)}
  end
end
return found
