-- One session's entries. 'add' stores one, and 'recall' returns them all.
-- Both return the time, and why the entries are incomplete: 'full', 'lost' or ''.
local session = KEYS[1] -- hash: its particulars, and its entries under '#' and their events' digests
local hook = KEYS[2] -- hash: when the hook's state began, and until when a loss of it matters
local action, within, key_id = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local session_met_at, hook_met_at = tonumber(ARGV[4]), tonumber(ARGV[5]) -- by the calling process, or 0
local call, HOOK_KEPT = redis.call, math.max(within, 30 * 86400e6)

-- Redis cannot tell that it has lost something. A process that met the state before it began can.
local function is_lost(met_at, began)
  return now - met_at < within and (not began or tonumber(began) > met_at)
end

local hook_began, doubt_until = unpack(call('HMGET', hook, 'began', 'doubt_until'))
if is_lost(hook_met_at, hook_began) then doubt_until = now + within end
local is_in_doubt = (tonumber(doubt_until) or 0) > now

local began, used_at, size, gap, made_with = unpack(call('HMGET', session, 'began', 'used_at', 'size', 'gap', 'key'))
local has_lapsed = began and used_at + within <= now -- on another clock than the server's, keys do not expire
if has_lapsed then began, size, gap, made_with = false, false, false, false end

local is_opening = ARGV[6] == 'opening'
if is_lost(session_met_at, began) or (made_with and made_with ~= key_id) then gap = 'lost' end
if not began and not is_opening and is_in_doubt then gap = 'lost' end

if action == 'recall' then
  if not began and not hook_began then gap = 'lost' end -- with no state at all, a loss looks like a first start
  return {now, gap or '', began and call('HGETALL', session) or {}}
end
if explaining then return {now, gap or ''} end

local name, entry, room = '#' .. ARGV[7], ARGV[8], tonumber(ARGV[9])
hold(session, within)
if has_lapsed then call('DEL', session) end
size = tonumber(size) or 0
if call('HEXISTS', session, name) == 0 then -- else this is a retry
  if size + #entry > room then
    gap, size = gap or 'full', math.max(size, room) -- no smaller one may slip in after it
  else
    -- The size so far puts the entries in order.
    call('HSET', session, name, string.format('%010d', size) .. entry)
    size = size + #entry + 64
  end
end
call('HSET', session, 'began', began or now, 'used_at', now, 'size', size, 'key', made_with or key_id)
if gap then call('HSET', session, 'gap', gap) end
expire(session, within)
call('HSET', hook, 'began', hook_began or now, 'doubt_until', doubt_until or 0)
expire(hook, HOOK_KEPT)
return {now, gap or ''}
