#!lua flags=allow-oom
-- Approves or rejects a waiting review, and records the act. Returns 0 if it was not waiting.
local id, state, by, note, age, kept_acts, act_version, action, details = unpack(ARGV)
local review, whole, now = prefix .. 'review:' .. id, prefix .. 'review-whole:' .. id, now_ms()

local current, lapses_at, digest = unpack(call('HMGET', review, 'state', 'lapses_at', 'digest'))
if current ~= 'pending' or tonumber(lapses_at) <= now then return 0 end

call('XADD', prefix .. 'acts', 'MAXLEN', '~', kept_acts, '*',
  'v', act_version, 'actor', by, 'action', action, 'details', details)
call('HSET', review, 'state', state, 'decided_by', by, 'decided_at', digits(now), 'note', note)
call('ZREM', prefix .. 'reviews', id)
call('HINCRBY', prefix .. 'review-sizes', 'total', digits(-(call('HGET', prefix .. 'review-sizes', id) or 0)))
call('HDEL', prefix .. 'review-sizes', id)

if state == 'approved' then
  -- The agent gets the full time to use an approval, however late it came.
  call('HSET', review, 'lapses_at', digits(now + age))
  call('PEXPIRE', prefix .. 'review-of:' .. digest, age)
  call('PEXPIRE', review, age, 'GT')
  call('PEXPIRE', prefix .. 'review-call:' .. id, age, 'GT')
  if call('HEXISTS', whole, 'event') == 1 then
    call('PEXPIRE', whole, age)
    call('SADD', prefix .. 'reviews-to-run', id)
    return 1
  end
end
call('DEL', whole)
return 1
