-- luacheck: read globals redis whole, no unused

-- A shared lock is a sorted set of tokens by deadline, and lasts as long as the last of them.
-- Its `mode` member has a negative score, so it is never taken for a holder.
local function expire_with_last_holder(key)
  local last = tonumber(redis.call('ZRANGE', key, -1, -1, 'WITHSCORES')[2])
  redis.call('PEXPIREAT', key, whole(math.max(last, 1)))
end

-- A cache entry or a run-once key is a hash with its lease inside, so that DEL voids the lease.
local function holds_record(key, token, time)
  local lease = redis.call('HMGET', key, 'token', 'deadline')
  return lease[1] == token and tonumber(lease[2]) >= time
end

-- The record lasts as long as its lease or its value. A deadline of 0 ends the lease.
local function lease_record(key, token, deadline)
  local expires = tonumber(redis.call('HGET', key, 'expires')) or 1
  redis.call('HSET', key, 'token', token, 'deadline', whole(deadline))
  redis.call('PEXPIREAT', key, whole(math.max(deadline, expires)))
end

-- False for a missing key, true for a record of this kind, and nil for anything else.
local function is_record(key, kind)
  if redis.pcall('HGET', key, 'kind') == kind then
    return true
  elseif redis.call('EXISTS', key) == 0 then
    return false
  end
end
