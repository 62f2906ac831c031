#!lua flags=allow-oom
-- Drops a dead letter, or moves it back to the emitted lane. ARGV: its entry, and "drop" or "retry".
local entry, meter = ARGV[1], prefix .. 'meter'
local body = call('HGET', prefix .. 'dead-bodies', entry)
if not body then return call('XDEL', prefix .. 'dead', entry) end

if ARGV[2] == 'retry' then
  local old, fields, kept = cmsgpack.unpack(body), {'rerun', '1'}, {}
  for i = 1, #old, 2 do kept[old[i]] = old[i + 1] end
  for _, name in ipairs({'v', 'event', 'data', 'fingerprint'}) do
    if kept[name] then
      table.insert(fields, name)
      table.insert(fields, kept[name])
    end
  end
  call('XADD', prefix .. 'emitted', '*', unpack(fields))
  if kept.fingerprint then call('HINCRBY', meter, 'emitted_bytes', #(kept.event or '') + #(kept.data or '')) end
end

call('HDEL', prefix .. 'dead-bodies', entry)
call('XDEL', prefix .. 'dead', entry)
call('HINCRBY', meter, 'dead_bytes', -#body)
call('HINCRBY', meter, 'dead_entries', -1)
return 1
