-- KEYS: totals, entries. ARGV: entry, seconds to keep, then each counter's name and amount.
local totals, entries = unpack(KEYS)

local is_new, found = redis.call("SADD", entries, ARGV[1]) == 1, {}
for i = 3, #ARGV, 2 do
  if is_new then
    redis.call("HINCRBYFLOAT", totals, ARGV[i], ARGV[i + 1])
  end
  table.insert(found, redis.call("HGET", totals, ARGV[i]) or "0")
end
if is_new then
  redis.call("EXPIRE", totals, ARGV[2])
  redis.call("EXPIRE", entries, ARGV[2])
end
return found
