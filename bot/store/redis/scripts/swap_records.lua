-- KEYS: log, ledger. ARGV: key id, the index of the first record, then each record's old data and new data.
local log, ledger = unpack(KEYS)
local first, count = tonumber(ARGV[2]), #ARGV / 2 - 1

local found = redis.call("LRANGE", log, first, first + count - 1)
for i = 1, count do
  if found[i] ~= ARGV[2 * i + 1] then
    return 0
  end
end

redis.call("HINCRBY", ledger, ARGV[1], 1)
for i = 1, count do
  redis.call("LSET", log, first + i - 1, ARGV[2 * i + 2])
end
return 1
