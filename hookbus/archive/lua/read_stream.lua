#!lua flags=no-writes
-- Reads on from a cursor, and tells whether anything was lost since.
-- ARGV: the stream's name, the last entry that was read, and how many entries were passed up to it.
-- Returns how many were lost (or UNKNOWN), the cursor after that loss, the entries, and 1 if there are more.
local stream, after, passed = prefix .. ARGV[1], ARGV[2], tonumber(ARGV[3])
local UNKNOWN, PAGE, MOST_ENTRIES, MOST_BYTES = -1, 32, 512, 1048576

local function page_after(id)
  return call('XRANGE', stream, '(' .. id, '+', 'COUNT', PAGE)
end

local function count_after(id)
  local count, page = 0, page_after(id)
  while #page > 0 do count, page = count + #page, page_after(page[#page][1]) end
  return count
end

local added, trimmed = stream_counts(stream)
local nearest, lost = call('XREVRANGE', stream, after, '-', 'COUNT', 1)[1], 0
if nearest and nearest[1] ~= after then -- it lost its newest entries, as after a failover
  lost, after, passed = UNKNOWN, nearest[1], added - count_after(nearest[1])
elseif not nearest and trimmed < passed then -- it was deleted, and began again
  lost, after, passed = UNKNOWN, '0-0', trimmed
elseif not nearest then
  lost, passed = trimmed - passed, trimmed
end

local entries, bytes, page = {}, 0, page_after(after)
while #page > 0 and #entries < MOST_ENTRIES and bytes < MOST_BYTES do
  for _, entry in ipairs(page) do
    entries[#entries + 1], bytes = entry, bytes + #entry[2][#entry[2]]
  end
  page = page_after(page[#page][1])
end
return {lost, after, passed, entries, #page > 0 and 1 or 0}
