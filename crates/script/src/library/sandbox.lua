-- Runs once in a new state. It cuts Luau's libraries down to what Redis offers, guards the
-- functions that could run long without taking a step, adds the redis table, and freezes it all.
local native, version = ...

local charge, freeze, raw_pcall = native.charge, table.freeze, pcall
local error, rawget, select, tonumber, tostring, type = error, rawget, select, tonumber, tostring, type

local function keep_only(library, names)
  local kept = {}
  for name in names:gmatch("%S+") do
    kept[name] = true
  end
  for name in pairs(library) do
    if not kept[name] then
      library[name] = nil
    end
  end
end

keep_only(table, "concat foreach foreachi getn insert maxn remove sort")
keep_only(string, "byte char find format gmatch gsub len lower match rep reverse sub upper")
keep_only(coroutine, "create resume running status wrap yield")
keep_only(os, "clock")
keep_only(math, [[abs acos asin atan atan2 ceil cos cosh deg exp floor fmod frexp huge ldexp log log10
  max min modf pi pow rad random randomseed sin sinh sqrt tan tanh]])
keep_only(_G, [[_G assert bit cjson cmsgpack coroutine error gcinfo getmetatable ipairs math next os pairs
  pcall rawequal rawget rawset select setmetatable string struct table tonumber tostring type unpack xpcall]])

-- One attempt at a match can cost the subject's length times the pattern's, with no step in it.
for _, name in ipairs({ "find", "gmatch", "gsub", "match" }) do
  local search = string[name]
  string[name] = function(subject, pattern, ...)
    if type(subject) == "string" and type(pattern) == "string" and #subject * #pattern > 2 ^ 29 then
      charge(#subject * #pattern)
    end
    return search(subject, pattern, ...)
  end
end

-- In a replacement, Lua 5.1 takes % before any other character as that character.
local gsub = string.gsub
function string.gsub(subject, pattern, replacement, limit)
  if type(replacement) == "string" and replacement:find("%%[^%d%%]") then
    replacement = gsub(replacement, "%%(.)", function(character)
      return not character:find("[%d%%]") and character
    end)
  end
  return gsub(subject, pattern, replacement, limit)
end

-- A sort takes steps only if it compares in Lua.
local sort = table.sort
local function ascending(a, b)
  return a < b
end
function table.sort(list, before)
  return sort(list, before == nil and ascending or function(a, b)
    return before(a, b)
  end)
end

-- These read any number of strings as numbers, with no step in between.
for library, names in pairs({ [math] = { "max", "min" }, [string] = { "char", "format" } }) do
  for _, name in ipairs(names) do
    local convert = library[name]
    library[name] = function(...)
      if select("#", ...) > 8 then
        for _, argument in pairs({ ... }) do
          charge(type(argument) == "string" and #argument or 0)
        end
      end
      return convert(...)
    end
  end
end

-- These take steps only if what they call is in Lua.
for _, name in ipairs({ "foreach", "foreachi" }) do
  local walk = table[name]
  table[name] = function(list, visit)
    if type(visit) ~= "function" then
      return walk(list, visit)
    end
    return walk(list, function(key, value)
      return visit(key, value)
    end)
  end
end

string.gfind = string.gmatch
math.mod = math.fmod

-- A failed redis.call raises a table, but pcall gives scripts its text.
local function flatten_error(ok, ...)
  local problem = ...
  if not ok and type(problem) == "table" and type(rawget(problem, "err")) == "string" then
    return false, rawget(problem, "err")
  end
  return ok, ...
end
function _G.pcall(...)
  return flatten_error(raw_pcall(...))
end

function _G.loadstring(source)
  local loaded = native.loadstring(source)
  if type(loaded) == "string" then
    return nil, loaded
  end
  return loaded
end

function _G.load(reader)
  local pieces = {}
  for piece in reader do
    if piece == "" then
      break
    end
    pieces[#pieces + 1] = piece
  end
  return loadstring(table.concat(pieces))
end

function _G.collectgarbage(option)
  return option == "count" and gcinfo() or 0
end

local function refuse(message)
  error({ err = "ERR " .. message })
end

local function is_one_string(...)
  return select("#", ...) == 1 and type((...)) == "string"
end

local major, minor, patch = version:match("(%d+)%.(%d+)%.(%d+)")
local redis = {
  call = native.call,
  pcall = native.pcall,
  acl_check_cmd = native.acl_check_cmd,
  REDIS_VERSION = version,
  REDIS_VERSION_NUM = major * 65536 + minor * 256 + patch,
  LOG_DEBUG = 0,
  LOG_VERBOSE = 1,
  LOG_NOTICE = 2,
  LOG_WARNING = 3,
  REPL_NONE = 0,
  REPL_AOF = 1,
  REPL_REPLICA = 2,
  REPL_SLAVE = 2,
  REPL_ALL = 3,
}

function redis.status_reply(...)
  return is_one_string(...) and { ok = ... } or { err = "ERR wrong number or type of arguments" }
end

function redis.error_reply(...)
  if not is_one_string(...) then
    return { err = "ERR wrong number or type of arguments" }
  end
  local text = (...):gsub("^%-", "")
  return { err = text:find(" ") and text or "ERR " .. text }
end

function redis.sha1hex(...)
  if select("#", ...) ~= 1 then
    refuse("wrong number of arguments")
  end
  return native.sha1hex(type((...)) == "number" and tostring((...)) or (...))
end

function redis.setresp(...)
  if select("#", ...) ~= 1 then
    refuse("redis.setresp() requires one argument.")
  end
  local protocol = tonumber((...))
  if protocol ~= 2 and protocol ~= 3 then
    refuse("RESP version must be 2 or 3.")
  end
  native.setresp(protocol)
end

function redis.log(level, ...)
  if select("#", ...) == 0 then
    refuse("redis.log() requires two arguments or more.")
  end
  level = tonumber(level) or refuse("First argument must be a number (log level).")
  if level < redis.LOG_DEBUG or level > redis.LOG_WARNING then
    refuse("Invalid log level.")
  end
  local words = {}
  for _, word in pairs({ ... }) do
    if type(word) == "string" or type(word) == "number" then
      words[#words + 1] = word
    end
  end
  native.log(level, table.concat(words, " "))
end

-- Every write is logged whatever a script asks: an unlogged one could be lost after it was seen.
function redis.set_repl(...)
  if select("#", ...) ~= 1 then
    refuse("redis.set_repl() requires one argument.")
  end
  local flags = tonumber((...)) or 0
  if flags < redis.REPL_NONE or flags > redis.REPL_ALL then
    refuse("Invalid replication flags. Use REPL_AOF, REPL_REPLICA, REPL_ALL or REPL_NONE.")
  end
end

function redis.replicate_commands()
  return true
end

-- As in Redis when no debugger is attached.
function redis.breakpoint()
  return false
end
function redis.debug() end

_G.redis, _G.server = redis, redis
_G._VERSION = "Lua 5.1"

for _, library in pairs(_G) do
  if type(library) == "table" and library ~= _G and library ~= redis then
    freeze(library)
  end
end
freeze(redis)
freeze(getmetatable(""))
freeze(setmetatable(_G, freeze({ __index = native.missing_global })))
