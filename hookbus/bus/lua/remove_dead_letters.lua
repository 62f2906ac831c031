#!lua flags=allow-oom
-- Drops dead letters, or moves them back to the emitted lane. Returns 1 or 0 for each.
-- ARGV: "drop" or "retry", then the entries.

local function send_again(body)
  local fields, kept = {'rerun', '1'}, as_map(cmsgpack.unpack(body))
  for _, name in ipairs({'v', 'event', 'data', 'fingerprint'}) do
    if kept[name] then
      table.insert(fields, name)
      table.insert(fields, kept[name])
    end
  end
  call('XADD', prefix .. 'emitted', '*', unpack(fields))
  if kept.fingerprint then call('HINCRBY', meter, 'emitted_bytes', #(kept.event or '') + #(kept.data or '')) end
end

local function remove(entry)
  local body = call('HGET', prefix .. 'dead-bodies', entry)
  if not body then return call('XDEL', prefix .. 'dead', entry) end
  if ARGV[1] == 'retry' then send_again(body) end
  local letter = call('XRANGE', prefix .. 'dead', entry, entry)[1]
  local source = letter and as_map(letter[2]).source -- version 0.1 noted none
  if source then
    add_share('dead_entries', source, -1)
    add_share('dead_bytes', source, -#body)
  end
  call('HDEL', prefix .. 'dead-bodies', entry)
  call('XDEL', prefix .. 'dead', entry)
  call('HINCRBY', meter, 'dead_bytes', -#body)
  call('HINCRBY', meter, 'dead_entries', -1)
  return 1
end

local answers = {}
for i = 2, #ARGV do answers[i - 1] = remove(ARGV[i]) end
return answers
