#!lua flags=allow-oom
-- Ends events: result, verdict and acknowledgement in one step, and only for the consumer that owns them.
-- ARGV: lane, consumer, how long to remember a verdict; then STRIDE values for each event (see lane.py).
-- Returns one answer for each: 1 done, 0 no longer ours, -1 too late for its caller.
local lane, consumer, remember = ARGV[1], ARGV[2], ARGV[3]
local stream, meter, now = prefix .. lane, prefix .. 'meter', now_ms()
local FIRST, STRIDE, REPLIES_MS = 4, 12, 30000

local from, to = '-', '+'
if #ARGV < FIRST + STRIDE then from, to = ARGV[FIRST], ARGV[FIRST] end
local pending = redis.pcall('XPENDING', stream, 'workers', from, to, '100000', consumer)
if pending.err and not pending.err:find('^NOGROUP') then return pending end
local owned = {}
for _, each in ipairs(pending) do owned[each[1]] = true end

local answers, done, replies, freed = {}, {}, {}, 0

local function bury(entry, record, attempts)
  local found = call('XRANGE', stream, entry, entry)[1]
  local body = cmsgpack.pack(found and found[2] or {})
  local letter = call('XADD', prefix .. 'dead', '*', 'v', '1', 'result', record, 'attempts', attempts)
  call('HSET', prefix .. 'dead-bodies', letter, body)
  call('HINCRBY', meter, 'dead_bytes', #body)
  call('HINCRBY', meter, 'dead_entries', 1)
end

local function finish(entry, deadline, size, has_progress, seen, reply, field, status, retries, record, attempts, verdict)
  if not owned[entry] then return 0 end
  if deadline ~= '' and now > tonumber(deadline) then return -1 end
  owned[entry] = nil
  if attempts ~= '' then bury(entry, record, attempts) end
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
  if has_progress ~= '' then call('HDEL', prefix .. 'progress:' .. lane, entry) end
  done[#done + 1] = entry
  return 1
end

for i = FIRST, #ARGV, STRIDE do answers[#answers + 1] = finish(unpack(ARGV, i, i + STRIDE - 1)) end
if #done == 0 then return answers end

for name, fields in pairs(replies) do
  -- An agent can spoil its own reply key. That must not stop the script halfway.
  local key = prefix .. 'reply:' .. name
  redis.pcall('XADD', key, 'MINID', digits(now - REPLIES_MS), '*', unpack(fields))
  call('PEXPIRE', key, '30000')
end
call('XACK', stream, 'workers', unpack(done))
call('XDEL', stream, unpack(done))
call('HINCRBY', meter, lane .. '_bytes', digits(-freed))
return answers
