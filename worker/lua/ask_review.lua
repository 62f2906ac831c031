#!lua flags=allow-oom
-- Takes a call that handlers want reviewed: uses its approval, or joins its review, or opens one.
-- Returns whether an approval lets it through, the review's id, the time and the review; or nothing if full.
-- ARGV: the values below, then each asking handler and its reason.
local digest, exact_digest, occurrence, event_id, new_id, source, reviewers, ask = unpack(ARGV, 1, 8)
local age, max_entries, max_bytes, short, whole, result, header, data = unpack(ARGV, 9, 16)
local FIRST_ASK, KEPT_AFTER_MS = 17, 86400000
local now, own = now_ms(), ledger_of(source)

local function answer(is_granted, id)
  return {is_granted, id, now, call('HGETALL', prefix .. 'review:' .. id)}
end

-- An approval covers the handlers that asked for it, and only if the decider was held to their `reviewers`.
local function covers_all(id, approved_for)
  for i = FIRST_ASK, #ARGV, 2 do
    if call('HEXISTS', prefix .. 'review-call:' .. id, ARGV[i]) == 0 then return false end
  end
  return reviewers == '{}' or reviewers == approved_for
end

local function count(id, size)
  for _, ledger in ipairs({ALL, own}) do
    if call('ZSCORE', ledger.ids, id) then
      call('HINCRBY', ledger.sizes, id, size)
      call('HINCRBY', ledger.sizes, 'total', size)
    end
  end
end

local function join(id, lapses_at)
  for i = FIRST_ASK, #ARGV, 2 do call('HSET', prefix .. 'review-call:' .. id, ARGV[i], ARGV[i + 1]) end
  local review = prefix .. 'review:' .. id
  if call('HGET', review, 'reviewers') ~= reviewers then call('HDEL', review, 'signed', 'lasts') end
  call('HSET', review, 'reviewers', reviewers, 'ask', ask)
  local key = prefix .. 'review-whole:' .. id
  if header ~= '' and call('HSETNX', key, 'event', header) == 1 then
    call('HSET', key, 'data', data)
    count(id, #header + #data)
  end
  call('PEXPIREAT', key, lapses_at)
  return answer(0, id)
end

local function fits(size)
  local entries, bytes = {}, {}
  for _, ledger in ipairs({ALL, own}) do
    strike_lapsed(ledger, now)
    entries[ledger], bytes[ledger] = call('ZCARD', ledger.ids), tonumber(call('HGET', ledger.sizes, 'total')) or 0
  end
  return has_room(tonumber(max_entries), entries[ALL], entries[own])
    and has_room(tonumber(max_bytes), bytes[ALL] + size, bytes[own])
end

local function open(id, size)
  local lapses_at, forgotten_at = digits(now + age), digits(now + age + KEPT_AFTER_MS)
  local review, about_call = prefix .. 'review:' .. id, prefix .. 'review-call:' .. id
  call('SET', prefix .. 'review-of:' .. digest, id, 'PXAT', lapses_at)
  call('HSET', review, 'v', '1', 'state', 'pending', 'digest', digest, 'source', source,
    'asked_at', digits(now), 'lapses_at', lapses_at)
  call('HSET', about_call, 'record', short, 'result', result)
  if whole ~= '' then call('HSET', prefix .. 'review-whole:' .. id, 'record', whole) end
  call('ZADD', ALL.ids, lapses_at, id)
  call('ZADD', own.ids, lapses_at, id)
  count(id, size)
  for _, key in ipairs({review, about_call, ALL.ids, ALL.sizes, own.ids, own.sizes}) do
    call('PEXPIREAT', key, forgotten_at, 'NX')
    call('PEXPIREAT', key, forgotten_at, 'GT')
  end
  return join(id, lapses_at)
end

local id = call('GET', prefix .. 'review-of:' .. digest) or call('GET', prefix .. 'review-of:' .. exact_digest)
if id then
  local review = prefix .. 'review:' .. id
  local state, lapses_at, used_by, repeats, approved_for =
    unpack(call('HMGET', review, 'state', 'lapses_at', 'used_by', 'repeats', 'approved_for'))
  if state and tonumber(lapses_at) > now then
    if state == 'pending' then return join(id, lapses_at) end
    if state == 'rejected' then return answer(0, id) end
    if (repeats == '1' or not used_by or used_by == occurrence) and covers_all(id, approved_for) then
      call('HSET', review, 'used_by', occurrence, 'used_as', event_id, 'used_at', digits(now))
      return answer(1, id)
    end
  end
end

local size = #short + #whole + #result
return fits(size + #data) and open(new_id, size) or {}
