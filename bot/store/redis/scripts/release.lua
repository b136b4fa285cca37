-- KEYS: log, due, owners, revision. ARGV: thread, owner, length seen or "", time to wake or "".
local log, due, owners, revision = unpack(KEYS)
local thread, owner, seen, wake_at = unpack(ARGV)

if redis.call("HGET", owners, thread) ~= owner then
  return 1
end
if seen ~= "" and tonumber(seen) ~= redis.call("LLEN", log) then
  return 0
end

if wake_at == "" then
  redis.call("ZREM", due, thread)
else
  redis.call("ZADD", due, wake_at, thread)
end
redis.call("HDEL", owners, thread)
redis.call("INCR", revision)
return 1
