-- cjson, cmsgpack, struct and bit. It runs before sandbox.lua takes away the Luau libraries that
-- the last two are built on.
local native = ...

local b32, str_pack, str_unpack, unpack = bit32, string.pack, string.unpack, unpack

_G.cjson = { encode = native.json_encode, decode = native.json_decode, null = native.null }

local function unpack_from(packed, limit, offset)
  local values, count, next_offset = native.msgpack_unpack(packed, limit, offset or 0)
  return next_offset, unpack(values, 1, count)
end

_G.cmsgpack = {
  pack = native.msgpack_pack,
  unpack_limit = unpack_from,
  unpack_one = function(packed, offset)
    return unpack_from(packed, 1, offset)
  end,
  unpack = function(packed)
    return select(2, unpack_from(packed, math.huge))
  end,
}

-- LuaBitOp works on signed 32-bit numbers, and rounds to nearest; bit32 is unsigned, and truncates.
local function unsigned(number)
  return (number + 2 ^ 52 + 2 ^ 51 - (2 ^ 52 + 2 ^ 51)) % 2 ^ 32
end

local function signed(number)
  return number >= 2 ^ 31 and number - 2 ^ 32 or number
end

local bit = {}
_G.bit = bit

function bit.tobit(number)
  return signed(unsigned(number))
end

function bit.tohex(number, digits)
  digits = digits or 8
  local hex = string.format(digits < 0 and "%08X" or "%08x", unsigned(number))
  return hex:sub(9 - math.min(math.abs(digits), 8))
end

for name, operate in pairs({ bnot = b32.bnot, bswap = b32.byteswap }) do
  bit[name] = function(number)
    return signed(operate(unsigned(number)))
  end
end

for name, operate in pairs({ band = b32.band, bor = b32.bor, bxor = b32.bxor }) do
  bit[name] = function(first, ...)
    local result = unsigned(first)
    for at = 1, select("#", ...) do
      result = operate(result, unsigned((select(at, ...))))
    end
    return signed(result)
  end
end

local shifts = { lshift = b32.lshift, rshift = b32.rshift, arshift = b32.arshift, rol = b32.lrotate, ror = b32.rrotate }
for name, operate in pairs(shifts) do
  bit[name] = function(number, count)
    return signed(operate(unsigned(number), unsigned(count) % 32))
  end
end

local SIZES = { b = 1, B = 1, h = 2, H = 2, i = 4, I = 4, l = 8, L = 8, T = 8, f = 4, d = 8, x = 1, c = 1, s = 0 }

-- Calls `visit(option, size, padding, order)` for each item of a struct format. `position()` gives
-- the offset so far, from which the padding follows.
local function each_item(format, position, visit)
  local order, most_alignment = "<", 1
  for option, digits in format:gmatch("(%S)(%d*)") do
    local size = tonumber(digits)
    if option == "<" or option == ">" then
      order = option
    elseif option == "!" then
      most_alignment = size or 8
      if math.frexp(most_alignment) ~= 0.5 then
        error("alignment " .. digits .. " is not a power of 2", 0)
      end
    elseif SIZES[option] == nil or (size and not option:find("[iIc]")) then
      error("invalid format option '" .. option .. "'", 0)
    else
      size = size or SIZES[option]
      local alignment = (option == "c" or size == 0) and 1 or math.min(size, most_alignment)
      visit(option, size, -position() % alignment, order)
    end
  end
end

local struct = {}
_G.struct = struct

function struct.pack(format, ...)
  local values, used, pieces, length = { ... }, 0, {}, 0
  each_item(format, function()
    return length
  end, function(option, size, padding, order)
    used = used + (option == "x" and 0 or 1)
    local value, piece = values[used], "\0"
    if option == "s" then
      piece = value .. "\0"
    elseif option == "c" then
      value = value .. ""
      piece = size == 0 and value or #value >= size and value:sub(1, size) or error("string too short", 0)
    elseif option == "f" or option == "d" then
      piece = str_pack(order .. option, value)
    elseif option ~= "x" then
      -- A number that does not fit loses its high bytes, where string.pack would refuse it.
      value = tonumber(value) or error("bad argument to 'pack' (number expected)", 0)
      local whole = str_pack("<i" .. math.max(size, 8), value >= 2 ^ 63 and value - 2 ^ 64 or value)
      piece = order == "<" and whole:sub(1, size) or whole:sub(1, size):reverse()
    end
    pieces[#pieces + 1] = ("\0"):rep(padding) .. piece
    length = length + padding + #piece
  end)
  return table.concat(pieces)
end

function struct.unpack(format, data, start)
  local values, at = {}, start or 1
  each_item(format, function()
    return at - 1
  end, function(option, size, padding, order)
    at = at + padding
    if option == "c" and size == 0 then
      size = tonumber(table.remove(values)) or error("format 'c0' needs a previous size", 0)
    end
    local item = option == "s" and "z"
      or option == "c" and "c" .. size
      or option:find("[fdx]") and option
      or (option:find("%l") and "i" or "I") .. size
    if option == "x" then
      at = str_unpack(item, data, at)
    else
      values[#values + 1], at = str_unpack(order .. item, data, at)
    end
  end)
  values[#values + 1] = at
  return unpack(values)
end

function struct.size(format)
  local total = 0
  each_item(format, function()
    return total
  end, function(option, size, padding)
    if size == 0 then
      error("option '" .. (option == "s" and "s" or "c0") .. "' has no fixed size", 0)
    end
    total = total + padding + size
  end)
  return total
end
