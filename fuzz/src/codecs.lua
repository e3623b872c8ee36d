local data, format = ARGV[1], ARGV[2] or ""

-- Passes over what cannot come back equal: NaN, a table as a key, and what cmsgpack cuts off.
local function covers(a, b, depth)
  if type(a) ~= "table" or depth == 0 then
    return a == b or a ~= a or depth == 0
  end
  for key, value in pairs(a) do
    if type(key) ~= "table" and not covers(value, b[key], depth - 1) then
      return false
    end
  end
  return true
end

local function same(a, b)
  return covers(a, b, 15) and covers(b, a, 15)
end

assert(cjson.decode(cjson.encode(data)) == data, "a JSON string")
assert(cmsgpack.unpack(cmsgpack.pack(data)) == data, "a packed string")

local is_json, json = pcall(function()
  return cjson.encode(cjson.decode(data))
end)
if is_json then
  -- The first encoding has rounded the numbers.
  local value = cjson.decode(json)
  assert(same(value, cjson.decode(cjson.encode(value))), "a JSON value")
end

local is_packed, value = pcall(cmsgpack.unpack, data)
if is_packed then
  local unpacked, again = pcall(cmsgpack.unpack, cmsgpack.pack(value))
  assert(unpacked and same(value, again) or again:find("index is nil"), "a packed value")
end

local fields = { pcall(struct.unpack, format, data) }
local has_size, size = pcall(struct.size, format)
if fields[1] and has_size then
  assert(fields[#fields] == size + 1, "a struct's size")
  local fits, packed = pcall(struct.pack, format, unpack(fields, 2))
  -- A double holds a long integer only roughly.
  local is_exact = not format:find("[lLT]") and not format:find("[iI]0*[7-9]") and not format:find("[iI]%d%d")
  if is_exact then
    assert(fits and #packed == size, "a struct's length")
    assert(same({ true, struct.unpack(format, packed) }, fields), "a struct's fields")
  end
end

if #data >= 5 then
  local number, shift = struct.unpack("<i4B", data)
  assert(bit.ror(bit.rol(number, shift), shift) == number, "a rotation")
  assert(bit.bswap(number) == struct.unpack(">i4", data), "a byte swap")
  assert(bit.tobit(tonumber(bit.tohex(number), 16)) == number, "hex")
  assert(bit.bxor(number, bit.bnot(number)) == -1, "a complement")
end
return 1
