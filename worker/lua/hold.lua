#!lua flags=allow-oom
-- Of a consumer's entries with order keys, holds back those that are not first in their order.
-- ARGV: lane, consumer; then for each entry, oldest first: its id, its list's name, 1 if publish.lua listed it.
-- Returns for each 1 if it may run.
local lane, consumer = ARGV[1], ARGV[2]
local stream = prefix .. lane

local function enlist(name, entry)
  local list, place = prefix .. 'order:' .. name, lane .. ' ' .. entry
  if not call('LPOS', list, place, 'RANK', -1) then call('RPUSH', list, place) end
end

-- A bare client's entries are listed here. Other workers may have read earlier ones, and not got this far.
local function enlist_all_read(last)
  local entries = {}
  for _, owner in ipairs(call('XPENDING', stream, 'workers')[4] or {}) do
    for _, each in ipairs(is_worker(owner[1]) and call('XPENDING', stream, 'workers', '-', last, 1000, owner[1]) or {}) do
      local ms, number = each[1]:match('(%d+)-(%d+)')
      table.insert(entries, {id = each[1], ms = tonumber(ms), number = tonumber(number)})
    end
  end
  table.sort(entries, function(a, b) return a.ms < b.ms or (a.ms == b.ms and a.number < b.number) end)
  for _, entry in ipairs(entries) do
    local found = call('XRANGE', stream, entry.id, entry.id)[1]
    local fields = as_map(found and found[2] or {})
    local name = not fields.listed and order_name(fields.event or '')
    if name then enlist(name, entry.id) end
  end
end

local own = redis.pcall('XPENDING', stream, 'workers', '-', '+', 100000, consumer)
if own.err and not own.err:find('^NOGROUP') then return own end
local owned, answers, has_looked = {}, {}, false
for _, each in ipairs(own) do owned[each[1]] = true end

local function may_run(entry, name, is_listed)
  if not owned[entry] then return 0 end
  if is_listed ~= '1' then
    if not has_looked then enlist_all_read(ARGV[#ARGV - 2]) end
    has_looked = true
    enlist(name, entry)
  end
  return take_turn(name, lane, entry) and 1 or 0
end

for i = 3, #ARGV, 3 do answers[#answers + 1] = may_run(unpack(ARGV, i, i + 2)) end
return answers
