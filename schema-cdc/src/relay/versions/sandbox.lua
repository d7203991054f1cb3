-- What a script can see. Returns a function that runs a script's chunk in new globals, so that no row can
-- leave anything behind for the next, and every consumer lifts a row alike.
local NULL, blob = ...
local find, format, gsub, sub = string.find, string.format, string.gsub, string.sub

-- Lua's matcher backtracks inside one instruction, where no limit reaches it. So a search that could take long
-- is first rehearsed here, step by step. One that ends within the limits here ends much sooner there.
local function parse(pattern, at)
  local items = {}
  while at <= #pattern do
    local last = select(2, find(pattern, "^%%b..", at))
    local is_single = not last and not find(pattern, "^%%[f%d]", at) and not find(pattern, "^[()]", at)
    if not last then
      last = find(pattern, "^%%f%[", at) and at + 2 or at
      if sub(pattern, last, last) == "[" then
        last = last + (sub(pattern, last + 1, last + 1) == "^" and 2 or 1)
        repeat
          last = last + (sub(pattern, last, last) == "%" and 2 or 1)
        until last > #pattern or sub(pattern, last, last) == "]"
      elseif sub(pattern, last, last) == "%" then
        last = last + 1
      end
    end
    local class = sub(pattern, at, last)
    local repeats = is_single and find(pattern, "^[*+?-]", last + 1) and sub(pattern, last + 1, last + 1)
    at = last + (repeats and 2 or 1)
    local is_end = class == "$" and not repeats and at > #pattern
    items[#items + 1] = { class = class, test = "^" .. (class == "$" and not is_end and "%$" or class), repeats = repeats }
  end
  return items
end

local function rehearse(text, pattern, start, is_repeated, can_anchor)
  local is_anchored = can_anchor and sub(pattern, 1, 1) == "^"
  local items, opens, closes, open = parse(pattern, is_anchored and 2 or 1), {}, {}, {}
  local worst, last = is_anchored and 1.0 or #text + 1.0, #items
  while last > 0 and items[last].class == ")" do last = last - 1 end
  for index, item in ipairs(items) do
    if item.class == "(" then
      opens[#opens + 1], open[#open + 1] = item, #opens + 1
    elseif item.class == ")" then
      closes[table.remove(open) or 0] = item
    elseif item.repeats == "?" then
      worst = worst * 2
    elseif (item.repeats and index < last) or find(item.class, "^%%[b%d]") then
      worst = worst * (#text + 1)
    end
  end
  if worst * #pattern <= 1e8 then return end

  local function match(index, at)
    local item = items[index]
    if not item then return at end
    local least, most
    if item.class == "(" or item.class == ")" then
      item.at, least, most = at, at, at
    elseif item.repeats then
      most = select(2, find(text, item.test .. (item.repeats == "?" and "?" or "*"), at)) + 1
      least = item.repeats == "+" and at + 1 or at
    elseif find(item.class, "^%%%d") then
      local number = tonumber(sub(item.class, 2))
      local captured = closes[number] and closes[number].at and sub(text, opens[number].at, closes[number].at - 1)
      if not captured or sub(text, at, at + #captured - 1) ~= captured then return end
      least, most = at + #captured, at + #captured
    else
      local _, stop = find(text, item.test, at)
      if not stop then return end
      least, most = stop + 1, stop + 1
    end
    local is_lazy = item.repeats == "-"
    for from = is_lazy and least or most, is_lazy and most or least, is_lazy and 1 or -1 do
      local stop = match(index + 1, from)
      if stop then return stop end
    end
  end
  local at = start < 0 and math.max(#text + start + 1, 1) or math.max(start, 1)
  while at <= #text + 1 do
    local stop = match(1, at)
    if is_anchored or (stop and not is_repeated) then return end
    at = math.max(stop or 0, at + 1)
  end
end

local function as_text(value)
  return math.type(value) and tostring(value) or value
end

for name, is_repeated in pairs { find = false, match = false, gmatch = true, gsub = true } do
  local search = string[name]
  string[name] = function(text, pattern, ...)
    if type(text) ~= "string" or type(pattern) ~= "string" then
      text, pattern = as_text(text), as_text(pattern)
      if type(text) ~= "string" or type(pattern) ~= "string" then
        error(format("`%s` needs strings, and was given %s", name, text == NULL and "NULL" or "something else"), 0)
      end
    end
    local start, is_plain = ...
    if name == "find" and (is_plain or not find(pattern, "[%^$*+?.([%%-]")) then
      if #text * #pattern > 1e10 then error("the search would take too long", 0) end
    elseif (#text + 2) ^ (select(2, gsub(pattern, "[*+?%%-]", "")) + 1) * #pattern > 1e8 then
      rehearse(text, pattern, name ~= "gsub" and tonumber(start) or 1, is_repeated, name ~= "gmatch")
    end
    return search(text, pattern, ...)
  end
end

-- These two loop without using memory.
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
