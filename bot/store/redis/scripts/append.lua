-- KEYS: log, ids, later_ids, tombstone, due, owners, written, places, revision, ledger.
-- ARGV: thread, expected length or "", time, place in `written`, key id, then each event's id and data.
-- A script has no rollback, so every check comes before the first write.
local log, ids, later_ids, tombstone, due, owners, written, places, revision, ledger = unpack(KEYS)
local thread, expect, at, place, key_id, first_id = unpack(ARGV, 1, 6)

-- Redis keeps a set of this many integers at 8 bytes each, and a larger one at over 60.
-- So the rest go to the hash `later_ids`, each filed under its last two digits.
local SMALL_SET = 512

local function beside(id)
  return redis.call("HGET", later_ids, id:sub(-2)) or " "
end

if redis.call("SISMEMBER", ids, first_id) == 1
  or beside(first_id):find(" " .. first_id .. " ", 1, true)
  or redis.call("SISMEMBER", tombstone, first_id) == 1
then
  return "duplicate"
end
if expect ~= "" and tonumber(expect) ~= redis.call("LLEN", log) then
  return "conflict"
end

for i = 6, #ARGV, 2 do
  local id = ARGV[i]
  if redis.call("RPUSH", log, ARGV[i + 1]) <= SMALL_SET then
    redis.call("SADD", ids, id)
  else
    redis.call("HSET", later_ids, id:sub(-2), beside(id) .. id .. " ")
  end
end
redis.call("HINCRBY", ledger, key_id, 1)
redis.call("ZREM", written, redis.call("HGET", places, thread) or "")
redis.call("ZADD", written, 0, place)
redis.call("HSET", places, thread, place)
-- A worker that holds the thread cannot release it without reading these events.
if redis.call("HEXISTS", owners, thread) == 0 then
  redis.call("ZADD", due, "LT", at, thread)
end
redis.call("INCR", revision)
return "written"
