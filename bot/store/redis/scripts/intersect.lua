-- KEYS: the label index. ARGV: start, end, 1 for oldest first, limit, the label of that range, further labels.
-- Returns the range's first entries whose threads have the further labels too.
local labelled = KEYS[1]
local start, stop, oldest_first, limit, first_label = unpack(ARGV, 1, 5)

local AT_ONCE = 200
local range = oldest_first == "1" and "ZRANGEBYLEX" or "ZREVRANGEBYLEX"

-- All of a thread's entries end in the same time and id.
local function having(label, entries)
  local wanted, kept = {}, {}
  for i, entry in ipairs(entries) do
    wanted[i] = label .. entry:sub(#first_label + 1)
  end
  for i, score in ipairs(#wanted > 0 and redis.call("ZMSCORE", labelled, unpack(wanted)) or {}) do
    if score then
      kept[#kept + 1] = entries[i]
    end
  end
  return kept
end

local found = {}
while #found < tonumber(limit) do
  local entries = redis.call(range, labelled, start, stop, "LIMIT", 0, AT_ONCE)
  if #entries == 0 then
    break
  end
  start = "(" .. entries[#entries]
  for i = 6, #ARGV do
    entries = having(ARGV[i], entries)
  end
  for _, entry in ipairs(entries) do
    found[#found + 1] = entry
  end
end
return found
