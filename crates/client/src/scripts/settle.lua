-- Renews leases of any kind, or releases them if there is no ttl. ARGV: token, ttl.
-- Returns 1 if the token held them all.
-- luacheck: read globals redis KEYS ARGV now whole expire_with_last_holder holds_record lease_record
local token, ttl, held_all = ARGV[1], ARGV[2], 1
for _, key in ipairs(KEYS) do
  if redis.pcall('GET', key) ~= token then
    local kind, time = redis.call('TYPE', key).ok, now()
    if kind == 'zset' and (tonumber(redis.call('ZSCORE', key, token)) or 0) >= time then
      if ttl then
        redis.call('ZADD', key, whole(time + ttl), token)
      else
        redis.call('ZREM', key, token)
      end
      expire_with_last_holder(key)
    elseif kind == 'hash' and holds_record(key, token, time) then
      lease_record(key, token, ttl and time + ttl or 0)
    else
      held_all = 0
    end
  elseif ttl then
    redis.call('PEXPIRE', key, ttl)
  else
    redis.call('DEL', key)
  end
end
return held_all
