#!lua flags=allow-oom
-- Takes a call that handlers want reviewed: uses its approval, or joins its review, or opens one.
-- Returns whether an approval lets it through, the review's id, the time and the review; or nothing if full.
local digest, occurrence, new_id, age, max_entries, max_bytes, short, whole, header, data = unpack(ARGV, 1, 10)
local FIRST_ASK, KEPT_AFTER_MS = 11, 86400000
local now, latest = now_ms(), prefix .. 'review-of:' .. digest
local waiting, sizes = prefix .. 'reviews', prefix .. 'review-sizes'

local function answer(is_granted, id)
  return {is_granted, id, now, call('HGETALL', prefix .. 'review:' .. id)}
end

local function covers_all(id)
  for i = FIRST_ASK, #ARGV, 2 do
    if call('HEXISTS', prefix .. 'review-call:' .. id, ARGV[i]) == 0 then return false end
  end
  return true
end

local function add_to(id, lapses_at)
  for i = FIRST_ASK, #ARGV, 2 do call('HSET', prefix .. 'review-call:' .. id, ARGV[i], ARGV[i + 1]) end
  local key = prefix .. 'review-whole:' .. id
  if header ~= '' and call('HSETNX', key, 'event', header) == 1 then
    call('HSET', key, 'data', data)
    call('HINCRBY', sizes, id, #header + #data)
    call('HINCRBY', sizes, 'total', #header + #data)
  end
  call('PEXPIREAT', key, lapses_at)
  return answer(0, id)
end

local id = call('GET', latest)
if id then
  local review = prefix .. 'review:' .. id
  local state, lapses_at, used_by = unpack(call('HMGET', review, 'state', 'lapses_at', 'used_by'))
  if state and tonumber(lapses_at) > now then
    if state == 'pending' then return add_to(id, lapses_at) end
    if state == 'rejected' then return answer(0, id) end
    if (not used_by or used_by == occurrence) and covers_all(id) then
      call('HSET', review, 'used_by', occurrence)
      return answer(1, id)
    end
  end
end

for _, lapsed in ipairs(call('ZRANGE', waiting, 0, digits(now), 'BYSCORE')) do
  call('HINCRBY', sizes, 'total', digits(-(call('HGET', sizes, lapsed) or 0)))
  call('HDEL', sizes, lapsed)
  call('ZREM', waiting, lapsed)
end
local size, total = #short + #whole, tonumber(call('HGET', sizes, 'total')) or 0
if call('ZCARD', waiting) >= tonumber(max_entries) or total + size + #data > tonumber(max_bytes) then return {} end

local lapses_at, forgotten_at = digits(now + age), digits(now + age + KEPT_AFTER_MS)
call('SET', latest, new_id, 'PXAT', lapses_at)
call('HSET', prefix .. 'review:' .. new_id,
  'v', '1', 'state', 'pending', 'digest', digest, 'asked_at', digits(now), 'lapses_at', lapses_at)
call('HSET', prefix .. 'review-call:' .. new_id, 'record', short)
if whole ~= '' then call('HSET', prefix .. 'review-whole:' .. new_id, 'record', whole) end
call('ZADD', waiting, lapses_at, new_id)
call('HSET', sizes, new_id, size)
call('HINCRBY', sizes, 'total', size)
for _, key in ipairs({prefix .. 'review:' .. new_id, prefix .. 'review-call:' .. new_id, waiting, sizes}) do
  call('PEXPIREAT', key, forgotten_at, 'NX')
  call('PEXPIREAT', key, forgotten_at, 'GT')
end
return add_to(new_id, lapses_at)
