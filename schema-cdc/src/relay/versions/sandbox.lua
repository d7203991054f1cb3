-- What a script can see. Returns a function that runs a script's chunk in new globals, so that no row can
-- leave anything behind for the next, and every consumer lifts a row alike.
local NULL, blob = ...
local find, format, gsub = string.find, string.format, string.gsub

-- These two can loop for hours inside one instruction, with no memory used.
local rep, move = string.rep, table.move
function string.rep(text, count, between)
  return text == "" and (between or "") == "" and "" or rep(text, count, between)
end
function table.move(from, first, last, ...)
  if last + 0.0 - first > 1e7 then error("`move` was given more than 10 million elements", 0) end
  return move(from, first, last, ...)
end

-- Addresses, and the order of a table's keys, differ from one process to the next.
local function printable(value)
  local kind = type(value)
  if kind == "table" or kind == "function" or kind == "userdata" then
    error((value == NULL and "NULL" or kind == "userdata" and "a blob" or "a " .. kind) .. " has no text", 0)
  end
  return value
end
function string.format(form, ...)
  if find(gsub(form, "%%%%", ""), "%%[-%d]?[-%d]?[-%d]?p") then error("`%p` is not available", 0) end
  for index = 1, select("#", ...) do printable((select(index, ...))) end
  return format(form, ...)
end

local function is_before(a, b)
  if type(a) ~= type(b) then return type(a) < type(b) end
  if type(a) == "boolean" then return b and not a end
  return a < b
end
local function ordered_next(of, after)
  local least
  for key in next, of do
    if (after == nil or is_before(after, key)) and (least == nil or is_before(key, least)) then least = key end
  end
  if least ~= nil then return least, of[least] end
  return nil
end
local function ordered_pairs(of)
  local keys, index = {}, 0
  for key in next, of do keys[#keys + 1] = key end
  table.sort(keys, is_before)
  return function()
    repeat index = index + 1 until keys[index] == nil or of[keys[index]] ~= nil
    return keys[index], of[keys[index]]
  end
end

string.dump, math.random, math.randomseed = nil, nil, nil
local function read_only(library)
  return setmetatable({}, { __index = library, __newindex = function() error("a library cannot be changed", 0) end })
end
local shared = {
  __index = {
    NULL = NULL, blob = blob,
    assert = assert, error = error, ipairs = ipairs, select = select, tonumber = tonumber, type = type,
    next = ordered_next, pairs = ordered_pairs, tostring = function(value) return tostring(printable(value)) end,
    math = read_only(math), string = read_only(string), table = read_only(table), utf8 = read_only(utf8),
  },
}

return function(chunk, row)
  local globals = setmetatable({}, shared)
  chunk(globals)
  if row then return (globals.lift(row)) end
  return globals.lift
end
