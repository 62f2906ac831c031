#!lua flags=allow-oom
-- Saves how far an event has got, if this consumer still owns it. With a delay, it is put off for a retry.
-- Returns 1 done, 0 no longer ours, -1 too late for its caller.
local lane, consumer, entry, deadline, progress, delay = unpack(ARGV)
local stream, now = prefix .. lane, now_ms()

local pending = redis.pcall('XPENDING', stream, 'workers', entry, entry, 1, consumer)
if pending.err and not pending.err:find('^NOGROUP') then return pending end
if #pending == 0 then return 0 end
if deadline ~= '' and now > tonumber(deadline) then return -1 end

call('HSET', prefix .. 'progress:' .. lane, entry, progress)
if delay ~= '' then
  -- The entry stays in its lane, unowned, so the retry starts from the original data.
  call('ZADD', prefix .. 'retries:' .. lane, digits(now + delay), entry)
  call('XACK', stream, 'workers', entry)
end
return 1
