-- The unfinished events with one source and order key stand in a list, as "LANE ENTRY". Only the first may
-- run. A worker that reads another hands it to the consumer HELD, and whoever finishes the first passes the
-- next on to its source's deferred entries. keys.py has the same names.
local HELD, DEFERRED = 'held', 'deferred '

local function is_worker(consumer)
  return consumer ~= HELD and consumer:sub(1, #DEFERRED) ~= DEFERRED
end

-- Lets the first of a list go on if it is held. Returns its place, and whether it was held.
local function release_first(name)
  while true do
    local first = call('LINDEX', prefix .. 'order:' .. name, 0)
    if not first then return end
    local lane, entry = first:match('(%a+) (.*)')
    local pending = redis.pcall('XPENDING', prefix .. lane, 'workers', entry, entry, 1)[1]
    local was_held = pending and pending[2] == HELD
    if was_held then call('XCLAIM', prefix .. lane, 'workers', DEFERRED .. name:match('^[^:]*'), 0, entry, 'JUSTID') end
    if pending or #call('XRANGE', prefix .. lane, entry, entry) > 0 then return first, was_held end
    call('LPOP', prefix .. 'order:' .. name) -- it was deleted, or finished by a worker of version 0.1
  end
end

-- Whether it is an entry's turn. If not, the entry is held.
local function take_turn(name, lane, entry)
  local place = lane .. ' ' .. entry
  if call('LINDEX', prefix .. 'order:' .. name, 0) == place or (release_first(name) or place) == place then return true end
  call('XCLAIM', prefix .. lane, 'workers', HELD, 0, entry, 'JUSTID')
  call('SADD', prefix .. 'orders-held', name)
  return false
end

