#!lua flags=allow-oom
-- Ends events: result, verdict and acknowledgement in one step, and only for the consumer that owns them.
-- ARGV: lane, consumer, how long to remember a verdict; then STRIDE values for each event (see lane.py).
-- Returns one answer for each: 1 done, 0 no longer ours, -1 too late for its caller. One more value follows if
-- an event that was held behind one of these may now run.
local lane, consumer, remember = ARGV[1], ARGV[2], ARGV[3]
local stream, now = prefix .. lane, now_ms()
local FIRST, STRIDE, REPLIES_MS, MOST_REPLIES = 4, 12, 30000, 10000

local from, to = '-', '+'
if #ARGV < FIRST + STRIDE then from, to = ARGV[FIRST], ARGV[FIRST] end
local pending = redis.pcall('XPENDING', stream, 'workers', from, to, '100000', consumer)
if pending.err and not pending.err:find('^NOGROUP') then return pending end
local owned = {}
for _, each in ipairs(pending) do owned[each[1]] = true end

local answers, done, replies, freed, has_released = {}, {}, {}, 0, false

local function bury(entry, source, record, attempts)
  local found = call('XRANGE', stream, entry, entry)[1]
  local body = cmsgpack.pack(found and found[2] or {})
  local letter = call('XADD', prefix .. 'dead', '*', 'v', '1', 'result', record, 'attempts', attempts, 'source', source)
  call('HSET', prefix .. 'dead-bodies', letter, body)
  call('HINCRBY', meter, 'dead_bytes', #body)
  call('HINCRBY', meter, 'dead_entries', 1)
  add_share('dead_bytes', source, #body)
  add_share('dead_entries', source, 1)
end

-- What only some events need.
local function finish_extras(extras, entry, size, record, attempts)
  if attempts ~= '' then bury(entry, extras.source, record, attempts) end
  if extras.has_progress then call('HDEL', prefix .. 'progress:' .. lane, entry) end
  if extras.is_counted then
    add_share(lane .. '_entries', extras.source, -1)
    add_share(lane .. '_bytes', extras.source, -size)
  end
  if extras.order then
    call('LREM', prefix .. 'order:' .. extras.order, 1, lane .. ' ' .. entry)
    local first, was_held = release_first(extras.order)
    if not first then call('SREM', prefix .. 'orders-held', extras.order) end
    has_released = has_released or was_held
  end
end

local function finish(entry, deadline, size, extras, seen, reply, field, status, retries, record, attempts, verdict)
  if not owned[entry] then return 0 end
  if deadline ~= '' and now > tonumber(deadline) then return -1 end
  owned[entry] = nil
  if extras ~= '' then
    extras = cmsgpack.unpack(extras)
    -- A failover can bring back the event before this one, which must then end first.
    if extras.order and not take_turn(extras.order, lane, entry) then return 0 end
    finish_extras(extras, entry, size, record, attempts)
  end
  local result = call('XADD', prefix .. 'results', '*', 'v', '1', 'status', status,
    'blocked', status == 'allowed' and '0' or '1', 'retries', retries, 'result', record)
  if seen ~= '' then
    call('SET', prefix .. 'seen:' .. seen, field .. result .. ' ' .. verdict, 'PX', remember)
    freed = freed + size
  end
  if reply ~= '' then
    local fields = replies[reply] or {}
    replies[reply], fields[#fields + 1], fields[#fields + 2] = fields, field, verdict
  end
  done[#done + 1] = entry
  return 1
end

for i = FIRST, #ARGV, STRIDE do answers[#answers + 1] = finish(unpack(ARGV, i, i + STRIDE - 1)) end
if #done == 0 then return answers end

for name, fields in pairs(replies) do
  -- An agent can spoil its own reply key. That must not stop the script halfway.
  local key = prefix .. 'reply:' .. name
  local added = redis.pcall('XADD', key, 'MINID', digits(now - REPLIES_MS), '*', unpack(fields))
  -- After the clock was set back, ids stand still and only their second part counts on.
  if type(added) == 'string' and added:sub(-3) == '000' then call('XTRIM', key, 'MAXLEN', MOST_REPLIES) end
  call('PEXPIRE', key, '30000')
end
call('XACK', stream, 'workers', unpack(done))
call('XDEL', stream, unpack(done))
call('HINCRBY', meter, lane .. '_bytes', digits(-freed))
if has_released then answers[#answers + 1] = 1 end
return answers
