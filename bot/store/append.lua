-- KEYS: log, ids, tombstone, due, owners, written, places, ledger.
-- ARGV: thread, expected length or "", time, place in `written`, key id, then each event's id and data.
-- A script has no rollback, so every check comes before the first write.
local log, ids, tombstone, due, owners, written, places, ledger = unpack(KEYS)
local thread, expect, at, place, key_id, first_id = unpack(ARGV, 1, 6)

-- `ids` files each id under its last two digits. A set would spend thrice as much room on it.
local function beside(id)
  return redis.call("HGET", ids, id:sub(-2)) or " "
end

if beside(first_id):find(" " .. first_id .. " ", 1, true) or redis.call("SISMEMBER", tombstone, first_id) == 1 then
  return "duplicate"
end
if expect ~= "" and tonumber(expect) ~= redis.call("LLEN", log) then
  return "conflict"
end

for i = 6, #ARGV, 2 do
  redis.call("RPUSH", log, ARGV[i + 1])
  redis.call("HSET", ids, ARGV[i]:sub(-2), beside(ARGV[i]) .. ARGV[i] .. " ")
end
redis.call("HINCRBY", ledger, key_id, 1)
redis.call("ZREM", written, redis.call("HGET", places, thread) or "")
redis.call("ZADD", written, 0, place)
redis.call("HSET", places, thread, place)
-- A worker that holds the thread cannot release it without reading these events.
if redis.call("HEXISTS", owners, thread) == 0 then
  redis.call("ZADD", due, "LT", at, thread)
end
return "written"
