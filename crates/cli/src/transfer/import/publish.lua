-- Gives a finished draft its TTL and its real name in one step. Returns 0 if the name is
-- taken. A draft that lacks a piece is an error.
-- luacheck: read globals redis KEYS ARGV
local draft, key = KEYS[1], KEYS[2]
local length_command, length, millis, rename_command = ARGV[1], ARGV[2], ARGV[3], ARGV[4]

if redis.call(length_command, draft) ~= tonumber(length) then
  return redis.error_reply("ERR the copy was incomplete")
end
if millis == "" then
  redis.call("PERSIST", draft)
else
  redis.call("PEXPIRE", draft, millis)
end
return redis.call(rename_command, draft, key)
