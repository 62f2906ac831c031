#!lua flags=allow-oom
-- Takes or renews the right to send alerts. ARGV: the sender, and for how many milliseconds (0 gives it up).
-- Returns the time and the ledger, or nothing if another sender has the right.
local sender, lease, key = ARGV[1], ARGV[2], prefix .. 'alert-sender'
if (call('GET', key) or sender) ~= sender then return {} end
if lease == '0' then
  call('DEL', key)
  return {}
end
call('SET', key, sender, 'PX', lease)
return {now_ms(), call('GETEX', prefix .. 'alerts', 'EX', 30 * 86400) or ''}
