#!lua
-- Adds events to a lane, unless they are known already or the shard has no room for their source.
-- ARGV: lane, reply name; then for each event: seen name, fingerprint, deadline or 0, header, data.
-- Returns the time, whether a worker serves the shard, and one answer for each event (see message.py).
local lane, reply, now = ARGV[1], ARGV[2], now_ms()
local stream = prefix .. lane

local gauges = call('HMGET', meter, 'limit:remember', 'limit:event_bytes', 'limit:backlog_entries',
  'limit:backlog_bytes', 'limit:dead_entries', 'limit:dead_bytes', 'limit:recent_bytes',
  lane .. '_bytes', 'dead_entries', 'dead_bytes', 'recent_bytes', 'earlier_bytes', 'recent_since')
if not gauges[1] then return redis.error_reply('NOBUS the shard has no limits yet') end
for i = 1, #gauges do gauges[i] = tonumber(gauges[i]) or 0 end
local remember, max_size, max_entries, max_bytes, max_dead, max_dead_bytes, max_recent,
  bytes, dead, dead_bytes, recent, earlier, recent_since = unpack(gauges)
remember = remember * 1000
local new, old = recent_weights(now, recent_since, remember)
local entries, added, remembered = call('XLEN', stream), 0, recent * new + earlier * old

-- A source's share of a total, and how many sources have one. A Redis user of version 0.1 may not look.
local function share_of(total, source)
  local shares = prefix .. 'shares:' .. total
  return tonumber(redis.pcall('ZSCORE', shares, source)) or 0, tonumber(redis.pcall('ZCARD', shares)) or 0
end

-- Dead letters and verdicts come of events that were taken earlier, so one source can fill these caps past
-- the brim. Even then, a source with under half of an equal share is let in.
local function may_add_to(cap, total, own, sources)
  return has_room(cap, total, own) or (sources > 0 and sources <= math.min(cap, 10000) and 2 * own * sources < cap)
end

local function refusal(source, size)
  if not (has_room(max_entries, entries, math.min(share_of(lane .. '_entries', source), entries))
    and has_room(max_bytes, bytes + size - 1, math.min(share_of(lane .. '_bytes', source), bytes))) then
    return -2
  end
  if not (may_add_to(max_dead, dead, share_of('dead_entries', source))
    and may_add_to(max_dead_bytes, dead_bytes, share_of('dead_bytes', source))) then
    return -3
  end
  local own, sources = share_of('recent_bytes', source)
  local own_earlier, earlier_sources = share_of('earlier_bytes', source)
  if not may_add_to(max_recent, remembered, own * new + own_earlier * old, math.max(sources, earlier_sources)) then
    return -4
  end
end

local fullest_cap = math.max(dead / max_dead, dead_bytes / max_dead_bytes, remembered / max_recent)

local function take(seen, fingerprint, deadline, header, data)
  local size, timeout = #header + #data, deadline == '0' and 0 or deadline - now
  if size > max_size then return -1 end
  -- Far from a cap there is room for any source, and its share of the backlog is not worth counting.
  local backlog = math.max(entries / max_entries, (bytes + size) / max_bytes)
  local refused = (backlog > 0.9 or fullest_cap > 0.9) and refusal(seen:match('^[^:]*'), size)
  if refused then return refused end
  local fields = {'v', '1', 'event', header, 'data', data, 'fingerprint', fingerprint}
  if deadline ~= '0' then
    if timeout <= 0 then return 0 end
    fields[9], fields[10], fields[11], fields[12] = 'deadline', deadline, 'reply', reply
  end
  local is_counted = backlog > 0.01 and redis.acl_check_cmd('ZINCRBY', prefix .. 'shares:', 1, '')
  if is_counted then fields[#fields + 1], fields[#fields + 2] = 'counted', '1' end
  local order = order_name(header)
  local list = order and redis.acl_check_cmd('RPUSH', prefix .. 'order:' .. order, '') and prefix .. 'order:' .. order
  if list then fields[#fields + 1], fields[#fields + 2] = 'listed', '1' end

  local entry = call('XADD', stream, '*', unpack(fields))
  call('SET', prefix .. 'seen:' .. seen, fingerprint, 'PX', digits(remember + timeout))
  if list then call('RPUSH', list, lane .. ' ' .. entry) end
  if is_counted then
    add_share(lane .. '_entries', seen:match('^[^:]*'), 1)
    add_share(lane .. '_bytes', seen:match('^[^:]*'), size)
  end
  entries, bytes, added = entries + 1, bytes + size, added + size
  return 1
end

local answers = {now, call('EXISTS', prefix .. 'served')}
for i = 3, #ARGV, 5 do
  answers[#answers + 1] = call('GET', prefix .. 'seen:' .. ARGV[i]) or take(unpack(ARGV, i, i + 4))
end
-- Also when nothing was added: WAIT covers a duplicate only if this connection has written since.
call('HINCRBY', meter, lane .. '_bytes', digits(added))
return answers
