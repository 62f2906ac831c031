#!lua flags=no-writes
-- How many results a shard has ever had, how many are trimmed, the share of its size cap that the rest take,
-- in thousandths, and each reader group's name and last entry.
local results, groups = prefix .. 'results', {}
local added, trimmed = stream_counts(results)
local meter = call('HMGET', prefix .. 'meter', 'results_written', 'results_trimmed', 'limit:results_bytes')
local fullness = ((tonumber(meter[1]) or 0) - (tonumber(meter[2]) or 0)) / (tonumber(meter[3]) or math.huge)
if call('EXISTS', results) == 1 then
  for _, each in ipairs(call('XINFO', 'GROUPS', results)) do
    local group = as_map(each)
    groups[#groups + 1] = {group.name, group['last-delivered-id']}
  end
end
return {added, trimmed, math.floor(fullness * 1000), groups}
