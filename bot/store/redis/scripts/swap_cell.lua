-- KEYS: box, ledger. ARGV: cell, old data or "", new data or "", key id.
local box, ledger = unpack(KEYS)
local cell, old, new, key_id = unpack(ARGV)

if (redis.call("HGET", box, cell) or "") ~= old then
  return 0
end
-- A full Redis refuses a script only at its first write, and never a removal. So a cell can still shrink.
if #new <= #old then
  redis.call("HDEL", box, cell)
end
if new ~= "" then
  redis.call("HSET", box, cell, new)
  redis.call("HINCRBY", ledger, key_id, 1)
end
return 1
