-- luacheck: read globals redis, no unused

-- The server's time, in milliseconds.
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- Some versions would pass a large number to a command with an exponent.
local function whole(number)
  return string.format('%.0f', number)
end
