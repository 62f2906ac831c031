#!lua flags=allow-oom
-- Gives a consumer results: first those that were abandoned, then new ones.
-- ARGV: group, the name of its key, consumer, where a new group starts, lease in milliseconds, how many.
-- Returns the entries, the id of the newest there is, and a gap to report.
local group, state, consumer, start, lease, wanted = ARGV[1], prefix .. ARGV[2], unpack(ARGV, 3)
local stream, now, entries, lost = prefix .. 'results', now_ms(), {}, 0

local function last_delivered()
  if call('EXISTS', stream) == 0 then return nil end
  for _, each in ipairs(call('XINFO', 'GROUPS', stream)) do
    local found = as_map(each)
    if found.name == group then return found['last-delivered-id'] end
  end
end

local delivered = last_delivered()
if not delivered then call('XGROUP', 'CREATE', stream, group, start, 'MKSTREAM') end
local added, trimmed, newest = stream_counts(stream)
if not delivered then
  call('DEL', state)
  call('HSET', state, 'v', 1, 'passed', digits(start == '$' and added or trimmed))
end
if wanted == '0' then return {entries, newest, 0} end

-- Not XAUTOCLAIM: it would count as lost a trimmed entry that a live consumer is still working on.
for _, pending in ipairs(call('XPENDING', stream, group, 'IDLE', lease, '-', '+', wanted)) do
  local entry = call('XCLAIM', stream, group, consumer, 0, pending[1])[1]
  if entry then entries[#entries + 1] = entry else lost = lost + 1 end
end

-- We count what the group has passed, since the server's own count, entries-read, goes wrong after a trim.
if delivered ~= newest and #entries + lost == 0 then
  local passed = tonumber(call('HGET', state, 'passed')) or added
  local read = call('XREADGROUP', 'GROUP', group, consumer, 'COUNT', wanted, 'STREAMS', stream, '>')
  entries, lost = read and read[1][2] or {}, math.max(trimmed - passed, 0)
  local now_passed = #entries < tonumber(wanted) and added or passed + lost + #entries
  if now_passed ~= passed then call('HSET', state, 'passed', digits(now_passed)) end
end

-- A consumer with nothing in hand is only a name, which its next read makes again.
for _, each in ipairs(call('XINFO', 'CONSUMERS', stream, group)) do
  local other = as_map(each)
  if other.pending == 0 and other.name ~= consumer then call('XGROUP', 'DELCONSUMER', stream, group, other.name) end
end

-- A gap is leased like an entry: one consumer reports it, and it stays until that one has done so.
if lost > 0 then call('HINCRBY', state, 'gap', lost) end
local gap, reporter, since = unpack(call('HMGET', state, 'gap', 'reporter', 'reporter_since'))
gap = tonumber(gap) or 0
if gap == 0 or (reporter and reporter ~= consumer and now - since < tonumber(lease)) then
  return {entries, newest, 0}
end
call('HSET', state, 'reporter', consumer, 'reporter_since', digits(now))
return {entries, newest, gap}
