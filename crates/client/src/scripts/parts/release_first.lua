-- The usual release, which is done before the rest of the script has defined anything.
-- luacheck: read globals redis KEYS ARGV
if not ARGV[2] and not KEYS[2] and redis.pcall('GET', KEYS[1]) == ARGV[1] then
  return redis.call('DEL', KEYS[1])
end
