#!lua flags=allow-oom
-- Trims a shard's result index as its results were trimmed, and lets one indexer at a time add to it.
-- ARGV: the indexer's name. Returns how many results were ever added and, if it is this indexer's turn,
-- the id at which the index ends.
local results, index, turn, TURN_MS = prefix .. 'results', prefix .. 'result-index', prefix .. 'indexer', 5000

if call('EXISTS', results) == 0 or call('XLEN', results) == 0 then
  call('UNLINK', index)
  return {0}
end
local about = as_map(call('XINFO', 'STREAM', results))
local is_taken = (call('GET', turn) or ARGV[1]) ~= ARGV[1]
-- A turn that lasts longer was taken before the clock was set back.
if is_taken and call('PTTL', turn) <= TURN_MS then return {about['entries-added']} end
call('SET', turn, ARGV[1], 'PX', TURN_MS)

call('XTRIM', index, 'MINID', about['first-entry'][1])
local newest = call('XREVRANGE', index, '+', '-', 'COUNT', 1)[1]
-- An index that ends at a result which is not there describes a stream that was deleted.
if not newest or #call('XRANGE', results, newest[1], newest[1]) == 0 then
  call('UNLINK', index)
  return {about['entries-added'], '0-0'}
end
return {about['entries-added'], newest[1]}
