-- KEYS: bucket, ledger. ARGV: field, old data or "", new data or "", key id, 1 to write even if Redis is full.
local bucket, ledger = unpack(KEYS)
local field, old, new, key_id, may_overfill = unpack(ARGV)

if (redis.call("HGET", bucket, field) or "") ~= old then
  return 0
end
-- A full Redis refuses a script only at its first write, and never a removal. So a field can still shrink.
if #new <= #old or may_overfill == "1" then
  redis.call("HDEL", bucket, field)
end
if new ~= "" then
  redis.call("HSET", bucket, field, new)
  redis.call("HINCRBY", ledger, key_id, 1)
end
return 1
