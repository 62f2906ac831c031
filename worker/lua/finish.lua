#!lua flags=allow-oom
-- Ends events: result, verdict and acknowledgement in one step, and only for the consumer that owns them.
-- ARGV: lane, consumer, how long to remember a verdict; STRIDE values for each event, in one msgpack list (see
-- lane.py); then each event's record and verdict.
-- Returns one answer for each: 1 done, 0 no longer ours, -1 too late for its caller. One more value follows if
-- an event that was held behind one of these may now run.
local lane, consumer, remember = ARGV[1], ARGV[2], ARGV[3]
local stream, now = prefix .. lane, now_ms()
local values, STRIDE, REPLIES_MS, MOST_REPLIES = cmsgpack.unpack(ARGV[4]), 9, 30000, 10000

local from, to = '-', '+'
if #values == STRIDE then from, to = values[1], values[1] end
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

-- What only some events need. Returns false if it is not the event's turn to end.
local function finish_extras(entry, size, record, attempts, source, has_progress, is_counted, order)
  if order ~= '' then
    if not take_turn(order, lane, entry) then return false end -- a failover has brought back the one before
    call('LREM', prefix .. 'order:' .. order, 1, lane .. ' ' .. entry)
    local first, was_held = release_first(order)
    if not first then call('SREM', prefix .. 'orders-held', order) end
    has_released = has_released or was_held
  end
  if attempts ~= '' then bury(entry, source, record, attempts) end
  if has_progress then call('HDEL', prefix .. 'progress:' .. lane, entry) end
  if is_counted then
    add_share(lane .. '_entries', source, -1)
    add_share(lane .. '_bytes', source, -size)
  end
  return true
end

local function finish(record, verdict, entry, deadline, size, dedup_name, reply, field, status, retries, extras)
  if not owned[entry] then return 0 end
  if deadline ~= '' and now > deadline then return -1 end
  owned[entry] = nil
  if extras and not finish_extras(entry, size, record, unpack(extras)) then return 0 end
  local result = call('XADD', prefix .. 'results', '*', 'v', '1', 'status', status,
    'blocked', status == 'allowed' and '0' or '1', 'retries', retries == 0 and '0' or retries, 'result', record)
  if dedup_name ~= '' then
    call('SET', prefix .. 'seen:' .. dedup_name, field .. result .. ' ' .. verdict, 'PX', remember)
    freed = freed + size
  end
  if reply ~= '' then
    local fields = replies[reply] or {}
    replies[reply], fields[#fields + 1], fields[#fields + 2] = fields, field, verdict
  end
  done[#done + 1] = entry
  return 1
end

for n = 1, #values / STRIDE do
  answers[n] = finish(ARGV[3 + 2 * n], ARGV[4 + 2 * n], unpack(values, (n - 1) * STRIDE + 1, n * STRIDE))
end
if #done == 0 then return answers end

for name, fields in pairs(replies) do
  -- An agent can spoil its own reply key. That must not stop the script halfway.
  local key = prefix .. 'reply:' .. name
  -- Trim exactly. A reply that outlived its deduplication record could answer a new event with the same id.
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
