"""Remember something about an object for as long as it lives."""

from collections.abc import Callable, Iterable
from functools import partial
from typing import Generic, TypeVar
from weakref import ref

K = TypeVar("K")
V = TypeVar("V")


class Memo(Generic[K, V]):
    """A `WeakKeyDictionary` that looks up a whole history at C's speed."""

    def __init__(self) -> None:
        self._values: dict[int, V] = {}
        self._watchers: dict[int, ref[K]] = {}

    def of(self, key: K, work_out: Callable[[], V]) -> V:
        known = self._values.get(id(key))
        return self.keep(key, work_out()) if known is None else known

    def of_each(self, keys: Iterable[K]) -> list[V | None]:
        return list(map(self._values.get, map(id, keys)))

    def keep(self, key: K, value: V) -> V:
        # The callback runs before another object can be given that id.
        self._watchers[id(key)] = ref(key, partial(self._forget, id(key)))
        self._values[id(key)] = value
        return value

    def _forget(self, dead: int, _: object) -> None:
        del self._values[dead], self._watchers[dead]
