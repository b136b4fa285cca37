-- KEYS: bucket, ledger. ARGV: field, data, key id.
redis.call("HSET", KEYS[1], ARGV[1], ARGV[2])
redis.call("HINCRBY", KEYS[2], ARGV[3], 1)
