-- CACHE.FILL. ARGV: token, value, fresh, stale.
-- luacheck: read globals redis KEYS ARGV now whole is_record holds_record lease_record
local key, token, time = KEYS[1], ARGV[1], now()
if not (is_record(key, 'cache') and holds_record(key, token, time)) then
  return 0
end
local fresh = time + ARGV[3]
redis.call('HSET', key, 'value', ARGV[2], 'fresh', whole(fresh), 'expires', whole(fresh + ARGV[4]))
lease_record(key, token, 0)
return 1
