#!lua flags=no-writes
-- The time, and a review's state. ARGV: the review's id.
return {now_ms(), call('HGETALL', prefix .. 'review:' .. ARGV[1])}
