-- KEYS: the index, the thread's own entries in it. ARGV: thread.
-- Rebuilds the second from the first, if it has been replaced by a key of another type.
local labelled, labels = unpack(KEYS)

-- An entry is a topic, "#", 32 digits of a digest, 16 of a time, and the thread.
local FROM_HASH_TO_THREAD = 49

local found = redis.call("TYPE", labels).ok
if found == "set" or found == "none" then
  return
end
redis.call("DEL", labels)
for _, entry in ipairs(redis.call("ZRANGE", labelled, 0, -1)) do
  if entry:sub(entry:find("#", 1, true) + FROM_HASH_TO_THREAD) == ARGV[1] then
    redis.call("SADD", labels, entry)
  end
end
