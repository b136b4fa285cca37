"""Cache what is computed from a frozen object, for as long as that object lives.

Without it, each step of a long thread would render and encode the whole history again, which at 400 steps
takes four times the CPU.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Generic, TypeVar
from weakref import ref

K = TypeVar("K")
V = TypeVar("V")

_VOLATILE_TAIL = 16
"""This many keys at a history's end may still change: results are rebuilt until the model has read them."""


class IdentityCache(Generic[K, V]):
    """Keys are told apart by identity, and a value must not refer to its key."""

    def __init__(self) -> None:
        self._values: dict[int, tuple[V, ref[K]]] = {}
        self._histories: dict[int, tuple[Sequence[K], list[V]]] = {}
        """By a history's first key: the keys after it, and the values of them all."""

    def __contains__(self, key: K) -> bool:
        return id(key) in self._values

    def get(self, key: K, compute: Callable[[K], V]) -> V:
        if id(key) not in self._values:
            # The callback runs before another object can be given that id.
            self._values[id(key)] = compute(key), ref(key, partial(self._forget, id(key)))
        return self._values[id(key)][0]

    def get_all(self, keys: Sequence[K], compute: Callable[[K], V]) -> list[V]:
        """Return each key's value. A history grows at its end, so its known start is not looked up again."""
        if not keys:
            return []
        later, known = self._histories.get(id(keys[0]), ((), []))
        if keys[1 : len(known)] != later:
            known = []
        values = known + [self.get(key, compute) for key in keys[len(known) :]]
        settled = len(keys) - _VOLATILE_TAIL
        # A history that held its own first key would keep itself alive.
        if settled > len(known) and keys[0] not in keys[max(1, len(known)) : settled]:
            self._histories[id(keys[0])] = keys[1:settled], values[:settled]
        return values

    def _forget(self, dead: int, _: object) -> None:
        del self._values[dead]
        self._histories.pop(dead, None)
