#!lua flags=no-writes
-- The waiting reviews' totals, each with the shares of the sources in a sample. A large share cannot miss it.
local SAMPLE = 100
local function size(ledger) return tonumber(call('HGET', ledger.sizes, 'total')) or 0 end

local entries, bytes, seen = {}, {}, {}
for _, id in ipairs(call('ZRANDMEMBER', ALL.ids, SAMPLE)) do
  local source = call('HGET', prefix .. 'review:' .. id, 'source')
  if source and not seen[source] then
    seen[source] = true
    table.insert(entries, {source, call('ZCARD', ledger_of(source).ids)})
    table.insert(bytes, {source, size(ledger_of(source))})
  end
end
return {{'review_entries', call('ZCARD', ALL.ids), entries}, {'review_bytes', size(ALL), bytes}}
