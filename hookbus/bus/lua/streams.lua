-- How many entries a stream has ever had, how many of them are gone, and the id of the newest.
-- Results and acts leave only by the stream's head. So a reader that counts the entries which it has
-- passed has missed exactly `trimmed - passed`.
local function stream_counts(stream)
  if call('EXISTS', stream) == 0 then return 0, 0, '0-0' end
  local about = as_map(call('XINFO', 'STREAM', stream))
  return about['entries-added'], about['entries-added'] - about.length, about['last-generated-id']
end

