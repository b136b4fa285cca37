-- KEYS: lock. ARGV: owner, milliseconds.
local holder = redis.call("GET", KEYS[1])
if holder then
  return holder == ARGV[1] and redis.call("PEXPIRE", KEYS[1], ARGV[2]) or 0
end
if ARGV[2] == "0" then
  return 1
end
-- Remove first: a full Redis then lets the rest through, and retention needs its turn to make room.
redis.call("DEL", KEYS[1])
redis.call("SET", KEYS[1], ARGV[1], "PX", ARGV[2])
return 1
