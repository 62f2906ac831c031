#!lua flags=allow-oom
-- Ends the leases of a consumer that is known to be gone, so that its entries are taken over at once.
for _, lane in ipairs({'waiting', 'emitted'}) do
  local stream = prefix .. lane
  local pending = redis.pcall('XPENDING', stream, 'workers', '-', '+', 100000, ARGV[1])
  for _, each in ipairs(pending) do
    call('XCLAIM', stream, 'workers', ARGV[1], 0, each[1], 'TIME', 1, 'JUSTID')
  end
  if not pending.err and #pending == 0 then call('XGROUP', 'DELCONSUMER', stream, 'workers', ARGV[1]) end
end
