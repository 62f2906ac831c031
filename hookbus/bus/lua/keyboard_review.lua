#!lua flags=allow-oom
-- Takes a review from the reviewers, as its agent asks the person at the keyboard. Returns 0 if it cannot.
-- The agent's host carries the answer out, so the review lets no later call through, and blocks none.
local id, kept_ms = unpack(ARGV)
local review, whole = prefix .. 'review:' .. id, prefix .. 'review-whole:' .. id
local state, lapses_at, digest, source, ask, keyboard =
  unpack(call('HMGET', review, 'state', 'lapses_at', 'digest', 'source', 'ask', 'keyboard'))
if keyboard then return 1 end -- the request was sent again
if state ~= 'pending' or ask ~= '1' or tonumber(lapses_at) <= now_ms() then return 0 end
if call('HEXISTS', whole, 'event') == 1 then return 0 end -- an emitted event waits for it too

call('HSET', review, 'keyboard', 1)
call('PEXPIRE', review, kept_ms)
call('PEXPIRE', prefix .. 'review-call:' .. id, kept_ms)
call('DEL', whole, prefix .. 'review-of:' .. digest)
strike(ALL, id)
strike(ledger_of(source), id)
note_for_record(id, 'asked')
return 1
