-- Takes a read lock or a permit. KEYS: the fence counter, the lock. ARGV: token, ttl, limit or 0.
-- luacheck: read globals redis KEYS ARGV now whole next_fence expire_with_last_holder
local key, token, limit, time = KEYS[2], ARGV[1], tonumber(ARGV[3]), now()
if redis.call('EXISTS', key) == 1 then
  local mode = tonumber(redis.pcall('ZSCORE', key, 'mode'))
  if not mode or mode >= 0 then
    return false
  end
  local theirs = -mode - 1
  if theirs ~= limit then
    local disagreement = "ERR LIMIT " .. ARGV[3] .. " disagrees with the holders' LIMIT " .. whole(theirs)
    return theirs > 0 and limit > 0 and redis.error_reply(disagreement)
  end
  redis.call('ZREMRANGEBYSCORE', key, 0, whole(time - 1))
  if limit > 0 and redis.call('ZCARD', key) > limit and not redis.call('ZSCORE', key, token) then
    return false
  end
end
redis.call('ZADD', key, whole(-limit - 1), 'mode', whole(time + ARGV[2]), token)
expire_with_last_holder(key)
return next_fence(KEYS[1])
