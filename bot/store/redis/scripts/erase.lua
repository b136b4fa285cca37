-- KEYS: log, ids, later_ids, tombstone, due, owners, written, places, revision, labelled, labels, shelf.
-- ARGV: thread, expected length or "", now, milliseconds to keep the tombstone, then further ids for it.
local log, ids, later_ids, tombstone, due, owners, written, places, revision, labelled, labels, shelf = unpack(KEYS)
local thread, expect, now, keep = unpack(ARGV, 1, 4)

-- These two fail on a key of the wrong type. A script has no rollback, so they come before the first write.
local entries = redis.call("SMEMBERS", labels)
if expect ~= "" and tonumber(expect) ~= redis.call("LLEN", log) then
  return 0
end
if redis.call("HEXISTS", owners, thread) == 1 and tonumber(redis.call("ZSCORE", due, thread)) > tonumber(now) then
  return 0
end

-- Remove first: a full Redis then lets the rest through, and erasing is how it gets room.
redis.call("DEL", log, shelf)
for key, kind in pairs({ [ids] = "set", [later_ids] = "hash", [tombstone] = "set" }) do
  if redis.call("TYPE", key).ok ~= kind then
    redis.call("DEL", key)
  end
end
for _, entry in ipairs(entries) do
  redis.call("ZREM", labelled, entry)
end
redis.call("ZREM", written, redis.call("HGET", places, thread) or "")
redis.call("HDEL", places, thread)
redis.call("ZREM", due, thread)
redis.call("HDEL", owners, thread)
redis.call("INCR", revision)

local left = redis.call("PTTL", tombstone)
redis.call("SUNIONSTORE", tombstone, tombstone, ids)
for id in table.concat(redis.call("HVALS", later_ids)):gmatch("%S+") do
  redis.call("SADD", tombstone, id)
end
for i = 5, #ARGV do
  redis.call("SADD", tombstone, ARGV[i])
end
redis.call("PEXPIRE", tombstone, left > tonumber(keep) and left or keep)
redis.call("DEL", ids, later_ids, labels)
return 1
