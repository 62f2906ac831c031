#!lua flags=allow-oom
-- When Redis nears its maxmemory, trims the oldest results, so that new events are not refused.
-- ARGV: the number of shards. Returns the percentage of maxmemory in use, and how many results went.
local results, shards = prefix .. 'results', ARGV[1]
local NEARLY_FULL, AIM, KEPT_FOR_RESULTS = 0.9, 0.85, 0.02

local info = redis.pcall('INFO', 'memory') -- a user or a managed server may lack the command
local function figure(name) return type(info) == 'string' and tonumber(info:match('\n' .. name .. ':(%d+)')) or 0 end
local most, used = figure('maxmemory'), figure('used_memory') - figure('mem_not_counted_for_evict')
if most == 0 then return {0, 0} end

local size = used > most * NEARLY_FULL and tonumber(redis.pcall('MEMORY', 'USAGE', results, 'SAMPLES', 100)) or 0
local all_results, trimmed = size * shards, 0
local to_free = math.min(used - most * AIM, all_results - most * KEPT_FOR_RESULTS)
if size > 0 and to_free > 0 and used - to_free < most then -- if it would not help, the records are worth more
  trimmed = call('XTRIM', results, 'MAXLEN', digits(call('XLEN', results) * (1 - to_free / all_results) + 1))
  if trimmed > 0 then call('HSET', meter, 'results_gave_way_at', digits(now_ms())) end
end
return {100 * used / most, trimmed}
