"""The store for several processes: Redis or Valkey, with no modules."""

from sayso.store.redis.store import RedisStore

__all__ = ["RedisStore"]
