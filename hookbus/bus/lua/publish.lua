#!lua
-- Adds events to a lane, unless they are known already or the shard has no room for their source.
-- ARGV: lane, reply name; then for each event: dedup name, fingerprint, deadline or 0, header, data.
-- Returns the time, whether a worker serves the shard, and one answer for each event (see message.py).
local lane, reply, now = ARGV[1], ARGV[2], now_ms()
local stream = prefix .. lane

local gauges = call('HMGET', meter, 'limit:remember', 'limit:event_bytes', 'limit:backlog_entries',
  'limit:backlog_bytes', 'limit:dead_entries', 'limit:dead_bytes', 'limit:recent_bytes',
  lane .. '_bytes', 'dead_entries', 'dead_bytes', 'recent_bytes', 'earlier_bytes', 'recent_since')
if not gauges[1] then return redis.error_reply('NOBUS the shard has no limits yet') end
for i = 1, #gauges do gauges[i] = (gauges[i] or 0) + 0 end
local remember, max_size, max_entries, max_bytes, max_dead, max_dead_bytes, max_recent,
  bytes, dead, dead_bytes, recent, earlier, recent_since = unpack(gauges)
remember = remember * 1000
local entries, added = call('XLEN', stream), 0
local is_near_a_cap = dead > 0.9 * max_dead or dead_bytes > 0.9 * max_dead_bytes or recent + earlier > 0.9 * max_recent

-- Why this source may not add an event, if it may not.
local function refusal(source, size)
  -- Its share of a total, and how many sources have one. A Redis user of version 0.1 may not look.
  local function share_of(total)
    local shares = prefix .. 'shares:' .. total
    if not redis.acl_check_cmd('ZSCORE', shares, source) then return 0, 0 end
    return tonumber(call('ZSCORE', shares, source)) or 0, call('ZCARD', shares)
  end

  -- Dead letters and verdicts come of events that were taken earlier, so one source can fill these caps past
  -- the brim. Even then, a source with under half of an equal share is let in.
  local function may_add_to(cap, total, own, sources)
    return has_room(cap, total, own) or (sources > 0 and sources <= math.min(cap, 10000) and 2 * own * sources < cap)
  end

  if not has_room(max_entries, entries, math.min(share_of(lane .. '_entries'), entries))
    or not has_room(max_bytes, bytes + size - 1, math.min(share_of(lane .. '_bytes'), bytes)) then
    return -2
  end
  if not may_add_to(max_dead, dead, share_of('dead_entries'))
    or not may_add_to(max_dead_bytes, dead_bytes, share_of('dead_bytes')) then
    return -3
  end
  local new, old = recent_weights(now, recent_since, remember)
  local own, sources = share_of('recent_bytes')
  local own_earlier, earlier_sources = share_of('earlier_bytes')
  own, sources = own * new + own_earlier * old, math.max(sources, earlier_sources)
  if not may_add_to(max_recent, recent * new + earlier * old, own, sources) then return -4 end
end

local function take(dedup_key, name, fingerprint, deadline, header, data)
  local size, timeout = #header + #data, deadline == '0' and 0 or deadline - now
  if size > max_size then return -1 end
  -- While the backlog is small there is room for any source, and its share is not worth counting.
  local has_backlog = entries > max_entries / 100 or bytes + size > max_bytes / 100
  local source = (has_backlog or is_near_a_cap) and name:match('^[^:]*')
  if is_near_a_cap or entries > 0.9 * max_entries or bytes + size > 0.9 * max_bytes then
    local refused = refusal(source, size)
    if refused then return refused end
  end
  if deadline ~= '0' and timeout <= 0 then return 0 end

  local more = deadline == '0' and {} or {'deadline', deadline, 'reply', reply}
  local is_counted = has_backlog and redis.acl_check_cmd('ZINCRBY', prefix .. 'shares:', 1, '')
  if is_counted then more[#more + 1], more[#more + 2] = 'counted', '1' end
  local order = order_name(header)
  local list = order and redis.acl_check_cmd('RPUSH', prefix .. 'order:' .. order, '') and prefix .. 'order:' .. order
  if list then more[#more + 1], more[#more + 2] = 'listed', '1' end

  local entry = call('XADD', stream, '*', 'v', '1', 'event', header, 'data', data, 'fingerprint', fingerprint, unpack(more))
  -- Only now: were it set with the first look and the XADD then failed, a resend would pass for a duplicate.
  call('SET', dedup_key, fingerprint, 'PX', digits(remember + timeout))
  if list then call('RPUSH', list, lane .. ' ' .. entry) end
  if is_counted then
    add_share(lane .. '_entries', source, 1)
    add_share(lane .. '_bytes', source, size)
  end
  entries, bytes, added = entries + 1, bytes + size, added + size
  return 1
end

local answers = {now, call('EXISTS', prefix .. 'served')}
for i = 3, #ARGV, 5 do
  local dedup_key = prefix .. 'seen:' .. ARGV[i]
  answers[#answers + 1] = call('GET', dedup_key) or take(dedup_key, unpack(ARGV, i, i + 4))
end
-- Also when nothing was added: WAIT covers a duplicate only if this connection has written since.
call('HINCRBY', meter, lane .. '_bytes', digits(added))
return answers
