-- A shard's meter holds its totals. For each total, a sorted set of shares says which sources hold how much.
local meter = prefix .. 'meter'

local function add_share(total, source, amount)
  local shares = prefix .. 'shares:' .. total
  if tonumber(call('ZINCRBY', shares, digits(amount), source)) <= 0 then call('ZREM', shares, source) end
end

-- Recent verdicts are counted by periods of `remember`, and those of a past period expire evenly through the
-- next. Returns how much of this period's count, and of the earlier one's, still stands.
local function recent_weights(now, since, remember_ms)
  local age = math.max(now - since, 0) / remember_ms
  return math.max(0, math.min(1, 2 - age)), math.max(0, 1 - age)
end

