#!lua flags=no-writes
-- Looks at a bounded part of the result index. Returns {after, last, may match} for each block in it.
-- ARGV: the index's version, an entry id to start at, 1 for newest first, and the wishes (result_index.py).
local index, version, from, is_backwards = prefix .. 'result-index', ARGV[1], ARGV[2], ARGV[3] == '1'
local wishes = cmsgpack.unpack(ARGV[4])
local MOST_BLOCKS, MOST_BYTES, PAGE = 256, 262144, 4

local function has_all(block, clues)
  for _, clue in ipairs(clues) do
    local known = block[clue[1]]
    if known and not string.find(known, clue[2], 1, true) then return false end
  end
  return true
end

local function may_match(block)
  if block.v ~= version then return 1 end
  for _, wish in ipairs(wishes) do
    local is_met = false
    for _, clues in ipairs(wish) do is_met = is_met or has_all(block, clues) end
    if not is_met then return 0 end
  end
  return 1
end

local command, to = 'XRANGE', '+'
if is_backwards then
  local holder = call('XRANGE', index, from, '+', 'COUNT', 1)[1]
  command, from, to = 'XREVRANGE', holder and holder[1] or '+', '-'
end

local found, bytes = {}, 0
while #found < MOST_BLOCKS and bytes < MOST_BYTES do
  local page = call(command, index, from, to, 'COUNT', PAGE)
  for _, entry in ipairs(page) do
    local block, fields = {}, entry[2]
    for i = 1, #fields, 2 do block[fields[i]], bytes = fields[i + 1], bytes + #fields[i + 1] end
    found[#found + 1], from = {block.after, entry[1], may_match(block)}, '(' .. entry[1]
  end
  if #page < PAGE then break end
end
return found
