-- Takes all the locks or none. KEYS: the fence counter, then the locks. ARGV: token, ttl.
-- luacheck: read globals redis KEYS ARGV next_fence
local token, ttl = ARGV[1], ARGV[2]
if #KEYS > 2 or not redis.call('SET', KEYS[2], token, 'NX', 'PX', ttl) then
  -- A key that has this token already was taken by an attempt whose reply was lost.
  for at = 2, #KEYS do
    local holder = redis.pcall('GET', KEYS[at])
    if holder and holder ~= token then
      return false
    end
  end
  for at = 2, #KEYS do
    redis.call('SET', KEYS[at], token, 'PX', ttl)
  end
end
return next_fence(KEYS[1])
