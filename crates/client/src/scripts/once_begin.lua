-- ONCE.BEGIN, without the queue. KEYS: the fence counter, the key. ARGV: token, lease, fingerprint.
-- luacheck: read globals redis KEYS ARGV now next_fence is_record lease_record
local key, token, fingerprint = KEYS[2], ARGV[1], ARGV[3]
local exists = is_record(key, 'once')
if exists == nil then
  return redis.error_reply('WRONGTYPE the key is not a run-once request')
elseif exists then
  local theirs, result, runner = unpack(redis.call('HMGET', key, 'fingerprint', 'result', 'token'))
  if theirs ~= fingerprint then
    return redis.error_reply('MISMATCH the key belongs to a request with another fingerprint')
  elseif result or runner ~= token then
    return { result and 'done' or 'busy', result }
  end
end
redis.call('HSET', key, 'kind', 'once', 'fingerprint', fingerprint)
lease_record(key, token, now() + ARGV[2])
return { 'run', next_fence(KEYS[1]) }
