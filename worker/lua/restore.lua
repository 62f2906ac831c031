#!lua flags=allow-oom
-- After Redis has lost its data: puts back what a worker last read there, and returns the new epoch.
-- ARGV: the lost epoch, the masking key, JSON of {hash: {field: value}}, JSON for `status`, the act.
local lost, secret, hashes, report, act = unpack(ARGV)
local now, marker = now_ms(), prefix .. 'restored:' .. lost
local TOGETHER_MS, DAY_MS = 3000, 86400000

local first = call('SET', marker, digits(now), 'NX', 'GET', 'PX', 30 * DAY_MS)
if not first then
  call('SET', prefix .. 'data-loss', digits(now) .. ' ' .. report, 'PX', DAY_MS)
  record_act(act)
end
-- Workers that notice together all add what they know. A late one would undo what operators did since.
if not first or now - first < TOGETHER_MS then
  call('SETNX', prefix .. 'secret', secret)
  for hash, fields in pairs(cjson.decode(hashes)) do
    for field, value in pairs(fields) do call('HSETNX', prefix .. hash, field, value) end
  end
end
call('SETNX', prefix .. 'epoch', lost:match('^%x*') .. '-' .. digits(now))
return call('GET', prefix .. 'epoch')
