-- luacheck: read globals redis, no unused

-- A counter that is new, or was lost, starts from the clock in microseconds.
local function next_fence(counter)
  local fence = redis.call('INCR', counter)
  if fence == 1 then
    local time = redis.call('TIME')
    fence = redis.call('INCRBY', counter, time[1] .. string.format('%06d', time[2]))
  end
  return fence
end
