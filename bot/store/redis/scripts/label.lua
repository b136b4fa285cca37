-- KEYS: the index, the thread's own entries in it. ARGV: its new entries.
local labelled, labels = unpack(KEYS)

-- Add first: a full Redis refuses a script only at its first write, and never refuses a removal.
local wanted = {}
for _, entry in ipairs(ARGV) do
  redis.call("ZADD", labelled, 0, entry)
  redis.call("SADD", labels, entry)
  wanted[entry] = true
end
for _, entry in ipairs(redis.call("SMEMBERS", labels)) do
  if not wanted[entry] then
    redis.call("ZREM", labelled, entry)
    redis.call("SREM", labels, entry)
  end
end
