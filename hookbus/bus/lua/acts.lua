-- Adds the act that acts.py packed. An empty one is none: a change made in several steps is recorded once.
local function record_act(act)
  if act ~= '' then call('XADD', prefix .. 'acts', unpack(cmsgpack.unpack(act))) end
end

