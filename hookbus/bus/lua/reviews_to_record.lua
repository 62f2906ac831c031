#!lua flags=allow-oom
-- Some of the reviews whose end has no result record yet, each as "ID STATE". ARGV: how many.
strike_lapsed(ALL, now_ms())
return call('SRANDMEMBER', prefix .. 'reviews-to-record', ARGV[1])
