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
end

-- Counts a key against the hook's cap for this long. Call it before writing the key.
-- It ends the script if the key is new and the event's source has used up its share.
local hold
do
  local source = table.remove(ARGV)
  local cap = tonumber(table.remove(ARGV))
  -- Sorted sets of the keys that are held, by when they lapse: all of them, and this source's.
  local all = table.remove(ARGV)
  local own = all .. ':by:' .. source
  local call, SWEEP = redis.call, 20

  local function add(set, name, microseconds)
    call('ZADD', set, now + microseconds, name)
    local lapsed = call('ZCOUNT', set, '-inf', now)
    if lapsed > 0 then call('ZREMRANGEBYRANK', set, 0, math.min(lapsed, SWEEP) - 1) end
    expire(set, call('ZRANGE', set, -1, -1, 'WITHSCORES')[2] - now)
  end

  function hold(key, microseconds)
    local name = string.sub(redis.sha1hex(key), 1, 20)
    local held_until = tonumber(call('ZSCORE', all, name)) or 0
    if held_until >= now + microseconds then return end
    if held_until <= now then
      local total, owned = call('ZCOUNT', all, now + 1, '+inf'), call('ZCOUNT', own, now + 1, '+inf')
      -- The bus's rule for every cap: alone, a source gets ten elevenths, and the rest is kept for others.
      if total + owned / 10 >= cap then error(redis.error_reply('KEYCAP the hook has no room for a key')) end
      if owned * 2 > cap and not explaining then
        call('SET', all .. ':most', source)
        expire(all .. ':most', microseconds)
      end
    end
    if explaining then return end
    -- A tenth longer than asked for, so that a key in steady use is seldom written here again.
    add(all, name, microseconds * 1.1)
    add(own, name, microseconds * 1.1)
  end
end;
