#!lua flags=no-writes
-- Finds where to read on when a cursor's entry is gone, and tells how much was lost.
-- ARGV: the stream's name, the last entry that was read, how many were passed up to it, and a page's length.
-- Returns how many were lost (or UNKNOWN), the cursor after that loss, and the next page.
local stream, after, passed, PAGE = prefix .. ARGV[1], ARGV[2], tonumber(ARGV[3]), ARGV[4]
local UNKNOWN = -1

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
return {lost, after, passed, page_after(after)}
