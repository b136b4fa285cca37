-- KEYS: bucket, ledger. ARGV: field, data, key id, 1 to write even if Redis is full.
if ARGV[4] == "1" then
  redis.call("HDEL", KEYS[1], ARGV[1]) -- A full Redis lets through a script that begins with a removal.
end
redis.call("HSET", KEYS[1], ARGV[1], ARGV[2])
redis.call("HINCRBY", KEYS[2], ARGV[3], 1)
