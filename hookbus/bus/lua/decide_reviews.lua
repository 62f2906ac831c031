#!lua flags=allow-oom
-- Approves or rejects reviews, and records the act. Returns the ids of those that could still be decided.
-- ARGV: the values below, then for each review its id, its `reviewers` as the decider saw them, and the
-- handlers among those for which the decider may speak. `lasts` is 0 for an approval that is good once.
local act, state, by, note, usual_age, lasts = unpack(ARGV, 1, 6)
local KEPT_DECIDED, KEPT_AFTER_MS, COUNTS_MS = 1000, 86400000, 30 * 86400000
local now, decided = now_ms(), {}

-- Where handlers name different reviewers, each team approves. Returns all their names once none is missing.
local function sign(review, reviewers, handlers)
  local stored, shortest = unpack(call('HMGET', review, 'signed', 'lasts'))
  local signed, names, is_named = cjson.decode(stored or '{}'), {}, {[by] = true}
  for _, handler in ipairs(cjson.decode(handlers)) do signed[handler] = by end
  call('HSET', review, 'signed', cjson.encode(signed), 'lasts', digits(math.min(lasts, shortest or lasts)))
  for handler in pairs(cjson.decode(reviewers)) do
    local name = signed[handler]
    if not name then return nil end
    if not is_named[name] then names[#names + 1], is_named[name] = name, true end
  end
  names[#names + 1] = by
  return table.concat(names, ', ')
end

-- The agent gets the full time to use an approval, however late it came.
local function approve(id, review, digest, reviewers)
  local agreed = tonumber(call('HGET', review, 'lasts'))
  local age = agreed > 0 and agreed or usual_age
  call('HSET', review, 'lapses_at', digits(now + age), 'repeats', agreed > 0 and 1 or 0, 'approved_for', reviewers)
  call('PEXPIRE', prefix .. 'review-of:' .. digest, digits(age))
  call('PEXPIRE', review, digits(age + KEPT_AFTER_MS), 'GT')
  call('PEXPIRE', prefix .. 'review-call:' .. id, digits(age + KEPT_AFTER_MS), 'GT')
  if call('HEXISTS', prefix .. 'review-whole:' .. id, 'event') == 1 then
    call('PERSIST', prefix .. 'review-whole:' .. id)
    call('SADD', prefix .. 'reviews-to-run', id)
  end
end

local function count(id)
  for _, field in ipairs(call('HKEYS', prefix .. 'review-call:' .. id)) do
    local handler = field:match('^asks:(.*)')
    if handler then call('HINCRBY', prefix .. 'review-counts', state .. ':' .. handler, 1) end
  end
  call('ZADD', prefix .. 'reviews-decided', digits(now), id)
end

local function decide(id, reviewers, handlers)
  local review = prefix .. 'review:' .. id
  local current, lapses_at, digest, source, repeats, keyboard, rules =
    unpack(call('HMGET', review, 'state', 'lapses_at', 'digest', 'source', 'repeats', 'keyboard', 'reviewers'))
  local withdraws = current == 'approved' and repeats == '1' and state == 'rejected'
  if not (current == 'pending' or withdraws) or keyboard or tonumber(lapses_at) <= now then return end
  if (rules or '{}') ~= reviewers then return end
  decided[#decided + 1] = id
  local names = state == 'rejected' and by or sign(review, reviewers, handlers)
  if not names then return end

  call('HSET', review, 'state', state, 'decided_by', names, 'decided_at', digits(now), 'note', note)
  strike(ALL, id)
  strike(ledger_of(source or ''), id)
  if state == 'approved' then approve(id, review, digest, reviewers) else call('SREM', prefix .. 'reviews-to-run', id) end
  if call('SISMEMBER', prefix .. 'reviews-to-run', id) == 0 then call('DEL', prefix .. 'review-whole:' .. id) end
  count(id)
  note_for_record(id, state)
end

for i = 7, #ARGV, 3 do decide(unpack(ARGV, i, i + 2)) end
if #decided > 0 then record_act(act) end
call('ZREMRANGEBYRANK', prefix .. 'reviews-decided', 0, -KEPT_DECIDED - 1)
for _, key in ipairs({'reviews-decided', 'review-counts'}) do call('PEXPIRE', prefix .. key, digits(COUNTS_MS)) end
return decided
