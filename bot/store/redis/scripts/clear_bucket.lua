-- KEYS: bucket. Removes it if it has been replaced by a key of another type.
if redis.call("TYPE", KEYS[1]).ok == "hash" then
  return 0
end
return redis.call("DEL", KEYS[1])
