-- Puts searches under the limit on instructions. Lua's matcher backtracks inside one instruction, which nothing can
-- interrupt: the usual trim, `^%s*(.-)%s*$`, is quadratic in a run of spaces. So a search whose worst case is long
-- is first tried here, in Lua, where its steps count. One that ends within the limit here ends much sooner in C.
local NULL = ...
local find, format, gsub, sub = string.find, string.format, string.gsub, string.sub
local SAFE_STEPS = 1e8

-- Splits a pattern into items: a class, a pattern that tests for it, and its quantifier, if any.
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

-- The most ways in which the items can share the text. A last quantifier never has to give anything back.
local function worst_case(items, length)
  local ways, last = 1.0, #items
  while last > 0 and items[last].class == ")" do last = last - 1 end
  for index, item in ipairs(items) do
    if item.repeats == "?" then
      ways = ways * 2
    elseif (item.repeats and index < last) or find(item.class, "^%%[b%d]") then
      ways = ways * (length + 1)
    end
  end
  return ways
end

local function try_in_lua(text, pattern, start, is_repeated, can_anchor)
  local is_anchored = can_anchor and sub(pattern, 1, 1) == "^"
  local items = parse(pattern, is_anchored and 2 or 1)
  if worst_case(items, #text) * (is_anchored and 1 or #text + 1) * #pattern <= SAFE_STEPS then return end

  -- The brackets of each capture, for back references.
  local opens, closes, open = {}, {}, {}
  for _, item in ipairs(items) do
    if item.class == "(" then
      opens[#opens + 1], open[#open + 1] = item, #opens + 1
    elseif item.class == ")" then
      closes[table.remove(open) or 0] = item
    end
  end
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
    elseif (#text + 2) ^ (select(2, gsub(pattern, "[*+?%%-]", "")) + 1) * #pattern > SAFE_STEPS then -- a cruder bound, with no parsing
      try_in_lua(text, pattern, name ~= "gsub" and tonumber(start) or 1, is_repeated, name ~= "gmatch")
    end
    return search(text, pattern, ...)
  end
end
