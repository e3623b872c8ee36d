-- ONCE.FINISH. ARGV: token, result, keep.
-- luacheck: read globals redis KEYS ARGV now whole is_record lease_record
local key, token = KEYS[1], ARGV[1]
if not is_record(key, 'once') or redis.call('HGET', key, 'token') ~= token then
  return 0
end
if redis.call('HSETNX', key, 'result', ARGV[2]) == 1 then
  redis.call('HSET', key, 'expires', whole(now() + ARGV[3]))
  lease_record(key, token, 0)
end
return 1
