#!lua flags=no-writes
-- The time, then the id and state of each of these reviews. ARGV: "ended" to leave out those that wait, then ids.
-- Agents run this too, and their ACL allows only HGETALL.
local now = now_ms()
local found = {now}
for i = 2, #ARGV do
  local fields = call('HGETALL', prefix .. 'review:' .. ARGV[i])
  local review = as_map(fields)
  if review.state and (ARGV[1] ~= 'ended' or review.state ~= 'pending' or tonumber(review.lapses_at) <= now) then
    found[#found + 1] = {ARGV[i], fields}
  end
end
return found
