-- Keeps what a budget's groups and sources have spent. Amounts are whole units and trillionths.
-- A ledger is a hash: a hundredth of the window -> 'UNITS TRILLIONTHS TIME', the sum and the last charge's time.
local group, agent = KEYS[1], KEYS[2] -- the ledgers of the event's `by` values and of its source
local reports = KEYS[3] -- sorted set: this source's reports that were charged, by when they may be forgotten
local agents = KEYS[4] -- hash: a source -> 'TIME UNREADABLE GROUP' of its last charge
local terms = KEYS[5] -- the limit, the window and the unit, for `hookbus status`
local action, per, current_terms = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local call, TRILLION, SLICES = redis.call, 1e12, 100
local REPORTS_ALWAYS_KEPT, MOST_REPORTS, SWEEP = 1000, 100000, 20

-- Also when asking, so that a call which could not be charged is stopped before it costs anything.
hold(group, per)

if action == 'ask' then
  local known_terms = call('GET', terms)
  if known_terms and known_terms ~= current_terms and not explaining then
    call('SET', terms, current_terms, 'KEEPTTL')
  end
  return {now, call('HVALS', group), call('HGET', agents, ARGV[4]) or '0 0'}
end

local source, report, remembered_for = ARGV[4], ARGV[5], tonumber(ARGV[6])
local units, trillionths, is_unreadable = tonumber(ARGV[7]), tonumber(ARGV[8]), tonumber(ARGV[9])

local function is_new()
  if call('ZADD', reports, 'NX', now + remembered_for, report) == 0 then return false end
  local count = call('ZCARD', reports)
  local forgettable = math.min(call('ZCOUNT', reports, '-inf', now), count - REPORTS_ALWAYS_KEPT, SWEEP)
  forgettable = math.max(forgettable, count - MOST_REPORTS)
  if forgettable > 0 then call('ZREMRANGEBYRANK', reports, 0, forgettable - 1) end
  expire(reports, math.max(call('ZRANGE', reports, -1, -1, 'WITHSCORES')[2] - now, per))
  return true
end

local function add_to(ledger)
  local slice = math.floor(now / math.ceil(per / SLICES))
  local sum = call('HGET', ledger, slice)
  if not sum then -- a new slice is the time to drop those that have left the window
    local slices = call('HGETALL', ledger)
    for i = 1, #slices, 2 do
      if tonumber(string.match(slices[i + 1], '%d+$')) + per <= now then call('HDEL', ledger, slices[i]) end
    end
  end
  local whole, fraction = string.match(sum or '0 0', '(%d+) (%d+)')
  fraction = fraction + trillionths
  whole = whole + units + math.floor(fraction / TRILLION)
  call('HSET', ledger, slice, string.format('%.0f %.0f %.0f', whole, fraction % TRILLION, now))
  expire(ledger, per)
end

if not is_new() then return end
if units + trillionths > 0 then
  add_to(group)
  add_to(agent)
end
-- Sources that have spent nothing for a whole window are dropped, one look at a time.
local other = call('HRANDFIELD', agents, 1, 'WITHVALUES')
if other[1] and tonumber(string.match(other[2], '^%d+')) + per <= now then call('HDEL', agents, other[1]) end
local unreadable = tonumber(string.match(call('HGET', agents, source) or '0 0', '^%d+ (%d+)'))
unreadable = is_unreadable == 1 and unreadable + 1 or 0
call('HSET', agents, source, string.format('%.0f %d %s', now, unreadable, string.match(group, '[^:]+$')))
call('SET', terms, current_terms)
expire(agents, per)
expire(terms, per)
