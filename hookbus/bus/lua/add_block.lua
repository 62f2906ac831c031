#!lua
-- Adds a block to the result index, if it begins where the index ends. Returns 1 if so.
-- ARGV: the id before the block, the block's last id, then its fields.
local index = prefix .. 'result-index'
local newest = call('XREVRANGE', index, '+', '-', 'COUNT', 1)[1]
if (newest and newest[1] or '0-0') ~= ARGV[1] then return 0 end
call('XADD', index, unpack(ARGV, 2))
return 1
