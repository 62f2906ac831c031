#!lua flags=allow-oom
-- Moves a review to the keyboard of its agent's user, or ends it with that person's answer. Returns 0 if it cannot.
-- The host carries the answer out, so the bus only records it: it lets no later call through, and blocks none.
local id, answer, by, age = unpack(ARGV)
local review, whole, now = prefix .. 'review:' .. id, prefix .. 'review-whole:' .. id, now_ms()
local state, lapses_at, digest, source, ask, keyboard =
  unpack(call('HMGET', review, 'state', 'lapses_at', 'digest', 'source', 'ask', 'keyboard'))
if keyboard and (answer == 'asked' or answer == state) then return 1 end -- a request that was sent again
if state ~= 'pending' or ask ~= '1' or tonumber(lapses_at) <= now then return 0 end

if answer == 'asked' then
  if call('HEXISTS', whole, 'event') == 1 then return 0 end -- an emitted event waits for it too
  call('HSET', review, 'keyboard', 1, 'lapses_at', digits(now + age))
  call('PEXPIRE', review, age)
  call('PEXPIRE', prefix .. 'review-call:' .. id, age)
  call('DEL', whole, prefix .. 'review-of:' .. digest)
  strike(ALL, id)
  call('ZADD', ledger_of(source).ids, 'XX', digits(now + age), id) -- it still counts against its source
elseif keyboard then
  call('HSET', review, 'state', answer, 'decided_by', by, 'decided_at', digits(now))
  strike(ledger_of(source), id)
else
  return 0
end
note_for_record(id, answer)
return 1
