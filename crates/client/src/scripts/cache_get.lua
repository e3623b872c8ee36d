-- CACHE.GET, without the queue. ARGV: token, lease.
-- luacheck: read globals redis KEYS ARGV now is_record lease_record
local key, token, time = KEYS[1], ARGV[1], now()
if is_record(key, 'cache') == nil then
  local plain = redis.pcall('GET', key)
  return type(plain) == 'string' and { 'hit', plain } or redis.error_reply('WRONGTYPE the key is not a cache entry')
end
local value, fresh, expires, filler, deadline =
  unpack(redis.call('HMGET', key, 'value', 'fresh', 'expires', 'token', 'deadline'))
if value and tonumber(fresh) >= time then
  return { 'hit', value }
end
value = value and tonumber(expires) >= time and value
if filler and filler ~= token and tonumber(deadline) >= time then
  return { value and 'stale' or 'busy', value }
end
redis.call('HSET', key, 'kind', 'cache')
lease_record(key, token, time + ARGV[2])
return { 'fill', false }
