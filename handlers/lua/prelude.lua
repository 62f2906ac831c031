-- The start of every handler's script. It is joined into one line, so comments stand on lines of their own.

-- True under `explain`: read, and write nothing.
local explaining = table.remove(ARGV) == '1'

-- Microseconds since 1970: the server's clock, unless the context has one of its own.
local now = tonumber(table.remove(ARGV))
local on_server_clock = not now
if on_server_clock then
  local time = redis.call('TIME')
  now = time[1] * 1e6 + time[2]
end

-- Keys given the same microseconds vanish together. On another clock than the server's, none may vanish.
local function expire(key, microseconds)
  if on_server_clock then
    redis.call('PEXPIREAT', key, math.ceil((now + microseconds) / 1000))
  end
end;
