#!lua flags=allow-oom
-- Renews a consumer's leases on one shard, and hands it the abandoned entries and the retries that are due.
-- ARGV: consumer, lease, 1 in quarantine, the longest backoff; then for each lane: its name, the room in it,
-- and the entries in hand.
-- Returns the time and how many poison events wait; then for each lane: when a retry is due, whether it has
-- deferred entries, and the entries taken.
local consumer, lease, is_quarantine, longest_backoff = ARGV[1], ARGV[2], ARGV[3] == '1', ARGV[4]
local now, poison_events = now_ms(), 0
local LOST_MS = 1000 -- ours but not in hand for this long: the reply that carried it was lost

-- Of an entry far past event_bytes, a worker gets only what it needs to record it, and the size.
-- The second value says that it is a bare client's, which the bus never accepted.
local function without_bulk(fields)
  local SLACK = 1048576
  local NEEDED = {v = true, event = true, fingerprint = true, timeout = true, deadline = true, reply = true}
  local size, kept = 0, {}
  for i = 1, #fields do size = size + #fields[i] end
  if size <= SLACK or size <= SLACK + (call('HGET', meter, 'limit:event_bytes') or size) then
    return fields
  end
  for i = 1, #fields, 2 do
    local name, value = fields[i], fields[i + 1]
    if NEEDED[name] and #value <= SLACK then NEEDED[name], kept[#kept + 1], kept[#kept + 2] = nil, name, value end
  end
  return {'oversized', digits(size), unpack(kept)}, NEEDED.fingerprint
end

local function reclaim(lane, room, in_hand)
  local stream, retries, progress = prefix .. lane, prefix .. 'retries:' .. lane, prefix .. 'progress:' .. lane
  local taken = {}

  local function take(entry, deliveries)
    local found = call('XCLAIM', stream, 'workers', consumer, 0, entry, 'FORCE', 'RETRYCOUNT', deliveries)[1]
    if not found then return call('HDEL', progress, entry) end
    local fields, is_junk = without_bulk(found[2])
    if is_junk then -- each time that a script reads it, the server stalls
      call('XADD', stream, '*', unpack(fields))
      call('XACK', stream, 'workers', entry)
      return call('XDEL', stream, entry)
    end
    table.insert(taken, {entry, fields, deliveries, call('HGET', progress, entry) or ''})
    room = room - 1
  end

  local own = redis.pcall('XPENDING', stream, 'workers', '-', '+', 100000, consumer)
  if own.err then
    if not own.err:find('^NOGROUP') then error(own) end
    call('XGROUP', 'CREATE', stream, 'workers', '0', 'MKSTREAM')
    return {0, 0, taken}
  end
  for _, each in ipairs(own) do
    local entry, _, idle, deliveries = unpack(each)
    if in_hand[entry] then
      call('XCLAIM', stream, 'workers', consumer, 0, entry, 'JUSTID')
    elseif idle > LOST_MS and room > 0 then
      take(entry, deliveries)
    end
  end

  -- An entry whose owner was lost twice may be what kills them. From then on it runs alone.
  local has_deferred = 0
  for _, owner in ipairs(call('XPENDING', stream, 'workers')[4] or {}) do
    if is_worker(owner[1]) then
      for _, each in ipairs(call('XPENDING', stream, 'workers', 'IDLE', lease, '-', '+', 10000, owner[1])) do
        local entry, _, _, deliveries = unpack(each)
        local is_poison = deliveries >= 2
        if room > 0 and is_poison == is_quarantine then
          take(entry, deliveries + 1)
        elseif is_poison then
          poison_events = poison_events + 1
        end
      end
    elseif owner[1] ~= HELD then
      has_deferred = 1
    end
  end

  if room > 0 and not is_quarantine then
    for _, entry in ipairs(call('ZRANGE', retries, 0, digits(now), 'BYSCORE', 'LIMIT', 0, room)) do
      call('ZREM', retries, entry)
      take(entry, 1)
    end
  end
  -- One that is due later than any backoff was put off before the server's clock was set back.
  for _, entry in ipairs(call('ZRANGE', retries, digits(now + longest_backoff), '+inf', 'BYSCORE', 'LIMIT', 0, 1000)) do
    call('ZADD', retries, digits(now), entry)
  end
  return {tonumber(call('ZRANGE', retries, 0, 0, 'WITHSCORES')[2]) or 0, has_deferred, taken}
end

local by_lane = {}
for i = 5, #ARGV, 3 do
  local in_hand = {}
  for entry in ARGV[i + 2]:gmatch('%S+') do in_hand[entry] = true end
  table.insert(by_lane, reclaim(ARGV[i], tonumber(ARGV[i + 1]), in_hand))
end
call('SET', prefix .. 'served', '1', 'PX', 3000)
return {now, poison_events, unpack(by_lane)}
