"""Typed indexes: how data beside the logs is read and written. `catalogue.py` declares every one.

    await SLACK_HOME.at(user).put(store, "yes")
    link = await EMAIL_LINKS.at(token).get(store)
    streams = await STREAMS.all(store, thread_id)

The store keeps text, either as a shared value or under a key on a named shelf. There is one class of index
for each way to use those: `ValueIndex`, `ShelfIndex` and `ThreadIndex`.
"""

from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from typing import Any, Generic, Literal, TypeVar

from pydantic import BaseModel

from sayso.store.damage import Damaged, skip
from sayso.store.keyvalue import raw
from sayso.store.protocol import Store

V = TypeVar("V")
M = TypeVar("M", bound=BaseModel)
OwnerKind = Literal["thread", "person", "deployment"]


@dataclass(frozen=True)
class Codec(Generic[V]):
    """Turns a value into its stored text, and back. `load` raises `ValueError` for any other text."""

    dump: Callable[[V], str]
    load: Callable[[str], V]


def json_of(model: type[M], *, exclude_defaults: bool = False) -> Codec[M]:
    return Codec(
        lambda value: value.model_dump_json(exclude_defaults=exclude_defaults), model.model_validate_json
    )


@dataclass(frozen=True)
class Owner(Generic[V]):
    """Whose an index's entries are, and how erasure finds those of one thread or person."""

    kind: OwnerKind
    key: str | None = None
    """If the key names the owner: that key, with `{}` for the owner's id."""
    without: Callable[[V, Collection[str]], V | None] | None = None
    """If the value names the owner: returns what is left of a value once these owners are erased."""


@dataclass(frozen=True, eq=False)
class Index(Generic[V]):
    """What every kind of index declares."""

    prefix: str
    """What each stored name begins with. If it does not end in a colon, it is the whole name."""
    codec: Codec[V]
    _: KW_ONLY
    owner: Owner[V]
    exported: Literal["with_threads", "with_store", "never"] = "with_store"
    """`with_threads` is in every export and archive, and `with_store` only in an export of everything."""
    keys_have_prefix: bool = False
    """Whether callers give whole names, as they do where a log or the model holds the name."""

    def name(self, key: str = "") -> str:
        """Return the stored name for a key."""
        return self.prefix + (key.removeprefix(self.prefix) if self.keys_have_prefix else key)

    def covers(self, name: str) -> bool:
        return name.startswith(self.prefix) if self.prefix.endswith(":") else name == self.prefix


@dataclass(frozen=True)
class Entry(Generic[V]):
    """The place of one value in an index."""

    index: Index[V]
    name: str
    """The name of the shared value or the shelf. Damage is reported, and can be erased, under this name."""
    key: str | None = None
    """The key on that shelf, or None for a shared value."""

    async def get(self, store: Store) -> V | None:
        """Return the value, if there is one. Raises `Damaged` if it is not of the index's type."""
        text = await raw(store).get(self.name, key=self.key)
        return None if text is None else self.parse(text)

    async def put(self, store: Store, value: V) -> None:
        await raw(store).put(self.name, self.index.codec.dump(value), key=self.key)

    async def create(self, store: Store, value: V) -> bool:
        """Write a value unless there is one. Return whether it is this one that is there now."""
        text = self.index.codec.dump(value)
        await raw(store).update(self.name, lambda old: old or text, key=self.key)
        return await raw(store).get(self.name, key=self.key) == text

    async def delete(self, store: Store) -> None:
        await raw(store).put(self.name, None, key=self.key)

    async def update(self, store: Store, change: Callable[[V | None], V | None]) -> None:
        """Replace the value with `change(value)`, by compare-and-set. None stands for no value.

        `change` runs again if someone else wrote meanwhile. A damaged value counts as none.
        """

        def changed(text: str | None) -> str | None:
            old = None
            with suppress(Damaged):
                old = None if text is None else self.parse(text)
            return None if (new := change(old)) is None else self.index.codec.dump(new)

        await raw(store).update(self.name, changed, key=self.key)

    def parse(self, text: str) -> V:
        # Without encryption, only this step can notice damage.
        try:
            return self.index.codec.load(text)
        except ValueError:
            raise Damaged(f"A record in {self.name}", "it is not the JSON that belongs there") from None


class ValueIndex(Index[V]):
    """One value for each key."""

    def at(self, key: str = "") -> Entry[V]:
        return Entry(self, self.name(key))

    async def entries(self, store: Store) -> list[Entry[V]]:
        return [Entry(self, name) for name in await raw(store).keys(self.prefix)]


class ShelfIndex(Index[V]):
    """Values in groups that can be read whole. An index with only one shelf takes no `shelf`."""

    def at(self, key: str, *, shelf: str = "") -> Entry[V]:
        return Entry(self, self.name(shelf), key)

    async def all(self, store: Store, shelf: str = "", *, delete_damaged: bool = False) -> dict[str, V]:
        """Return a shelf's values in order of key. Damaged ones are skipped, so they hold nothing up."""
        found = {}
        for key, text in (await raw(store).shelf(self.name(shelf))).items():
            entry = self.at(key, shelf=shelf)
            try:
                found[key] = entry.parse(text)
            except Damaged as error:
                skip(entry.name, error)
                if delete_damaged:
                    await entry.delete(store)
        return found


@dataclass(frozen=True, eq=False, kw_only=True)
class ThreadIndex(Index[V]):
    """Values on a thread's own shelf, which is forked, exported and erased together with its log."""

    owner: Owner[Any] = Owner("thread")
    exported: Literal["with_threads", "never"] = "with_threads"

    def at(self, thread_id: str, key: str = "") -> Entry[V]:
        return Entry(self, thread_id, self.name(key))


async def read_thread_shelf(store: Store, thread_id: str) -> dict[str, str]:
    """Return a thread's entries in every `ThreadIndex`, as stored, for `write_thread_shelf` to copy."""
    return await raw(store).shelf(thread_id)


async def write_thread_shelf(store: Store, thread_id: str, shelf: Mapping[str, str]) -> None:
    for key, text in shelf.items():
        await raw(store).put(thread_id, text, key=key)
