-- Waiting reviews stand in two ledgers: the bus's, and their source's. Each is a sorted set of ids, by when
-- they lapse, and a hash of their sizes with the "total".
local ALL = {ids = prefix .. 'reviews', sizes = prefix .. 'review-sizes'}

local function ledger_of(source)
  return {ids = prefix .. 'reviews-from:' .. source, sizes = prefix .. 'review-sizes-from:' .. source}
end

local function strike(ledger, id)
  if call('ZREM', ledger.ids, id) == 0 then return end
  call('HINCRBY', ledger.sizes, 'total', digits(-(call('HGET', ledger.sizes, id) or 0)))
  call('HDEL', ledger.sizes, id)
end

-- A review's new state gets a result record. The set holds it until that is written.
local function note_for_record(id, state)
  call('SADD', prefix .. 'reviews-to-record', id .. ' ' .. state)
end

local function strike_lapsed(ledger, now)
  for _, id in ipairs(call('ZRANGE', ledger.ids, 0, digits(now), 'BYSCORE', 'LIMIT', 0, 1000)) do
    strike(ledger, id)
    if ledger == ALL then note_for_record(id, 'lapsed') end
  end
end

