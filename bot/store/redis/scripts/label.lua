-- KEYS: the index, the thread's own entries in it, owners. ARGV: thread, owner or "", and its new entries.
local labelled, labels, owners = unpack(KEYS)
local thread, owner = ARGV[1], ARGV[2]

if owner ~= "" and redis.call("HGET", owners, thread) ~= owner then
  return
end

-- Add first: a full Redis refuses a script only at its first write, and never refuses a removal.
local wanted = {}
for index = 3, #ARGV do
  local entry = ARGV[index]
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
