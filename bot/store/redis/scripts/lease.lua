-- KEYS: log, due, owners, revision. ARGV: thread, owner, now, until.
local log, due, owners, revision = unpack(KEYS)
local thread, owner, now, expiry = unpack(ARGV)

if redis.call("EXISTS", log) == 0 then
  return "refused"
end
local holder = redis.call("HGET", owners, thread)
if holder and holder ~= owner and tonumber(redis.call("ZSCORE", due, thread)) > tonumber(now) then
  return "refused"
end

redis.call("ZADD", due, expiry, thread)
redis.call("HSET", owners, thread, owner)
redis.call("INCR", revision)
if not holder then
  return "taken"
end
return holder == owner and "renewed" or "inherited"
