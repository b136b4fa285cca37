"""Key-value data stored beside the logs, as untyped text. `index.py` puts types and owners on it.

A name stands for either a shared value, which is one text, or a shelf, which holds texts by key. A store
keeps both as a bucket of fields, like a Redis hash: a shared value is a bucket with one field.

Names and keys can hold a person's address, so buckets and fields go by their digests. The digests take no
key, and so stay the same when encryption is turned on or its key changes. Each field carries its real name
and key inside, where they are encrypted with the value.
"""

import json
import re
from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, NamedTuple, cast, get_args

from pydantic import TypeAdapter, ValidationError

from sayso.core.text import digest
from sayso.store.cipher import Cipher
from sayso.store.damage import Damaged, collecting_skipped, skip, skippable
from sayso.store.protocol import Store

Kind = Literal["shelf", "value"]
Change = Callable[[str | None], str | None]
"""A function from a stored text to the next, with None for none. It may be called again on its own result."""

_TOPIC = re.compile(r"[a-z_]{1,20}:")
_NAMES = TypeAdapter(tuple[str, str])


def topic(name: str) -> str:
    """Return the word before a name's first colon, such as `memory:`, or nothing."""
    return found[0] if (found := _TOPIC.match(name)) else ""


def masked(name: str) -> str:
    """Return a name as it is stored: a digest, after a readable topic that a scan can be limited to."""
    return f"{topic(name)}#{digest(name)}"


def field_place(bucket: str, field: str) -> str:
    """Return the location that a field's encryption is bound to."""
    return f"{bucket}:{field}"


class _Entry(NamedTuple):
    name: str
    key: str
    value: str


class KeyValueStore(Store):
    """With a `key`, a method works on the shelf of that name. Without one, it works on the shared value."""

    cipher = Cipher()

    async def get(self, name: str, *, key: str | None = None) -> str | None:
        bucket, field = self._locate(name, key)
        data = await self._get_field(bucket, field)
        return None if data is None else self._decode(bucket, field, data).value

    async def put(self, name: str, value: str | None, *, key: str | None = None) -> None:
        """Write a value, or with None delete it."""
        bucket, field = self._locate(name, key)
        if value is None:
            await self._delete_field(bucket, field)
        else:
            await self._set_field(bucket, field, self._encode(name, key, value))

    async def update(self, name: str, change: Change, *, key: str | None = None) -> None:
        """Apply a change by compare-and-set, until it goes through. A damaged value counts as none."""
        bucket, field = self._locate(name, key)
        while True:
            data = old = None
            with suppress(Damaged):
                data = await self._get_field(bucket, field)
                old = None if data is None else self._decode(bucket, field, data).value
            if (new := change(old)) == old:
                return
            if await self.swap_field(
                bucket, field, data, None if new is None else self._encode(name, key, new)
            ):
                return

    async def shelf(self, name: str) -> dict[str, str]:
        """Return a shelf's values in order of key. Unreadable ones are skipped."""
        return {entry.key: entry.value for entry in await self._entries(self._bucket("shelf", name), name)}

    async def shelves(self, prefix: str) -> list[str]:
        return await self._names("shelf", prefix)

    async def keys(self, prefix: str) -> list[str]:
        return await self._names("value", prefix)

    async def _names(self, kind: Kind, prefix: str) -> list[str]:
        """List shelves or shared values. One whose name is unreadable is skipped under its bucket's."""
        names: set[str] = set()
        with collecting_skipped() as unreadable:
            for bucket in await self.buckets(f"{kind}:{topic(prefix)}"):
                if entries := await self._entries(bucket, bucket):
                    names.add(entries[0].name)
                    unreadable.pop(bucket, None)
        owners = await self.threads_by_bucket() if unreadable else {}
        for bucket, error in unreadable.items():
            if bucket in owners:
                names.add(owners[bucket])
            else:
                skip(bucket, error)
        return sorted(name for name in names if name.startswith(prefix))

    async def damaged_fields(self, name: str) -> list[tuple[str, str]]:
        """Return the bucket and field of each damaged record under a name, which may be a bucket's own."""
        buckets, found = [self._bucket(kind, name) for kind in get_args(Kind)], []
        if "#" in name and name in await self.every_bucket():
            buckets = [name]
        for bucket in buckets:
            try:
                fields = await self.fields(bucket)
            except Damaged:
                fields = {"": ""}  # A bucket that cannot be opened at all counts as one field.
            for field, data in fields.items():
                try:
                    self._decode(bucket, field, data)
                except Damaged:
                    found.append((bucket, field))
        return found

    async def erase_damaged(self, name: str) -> None:
        for bucket, field in await self.damaged_fields(name):
            await self._delete_field(bucket, field)

    async def every_bucket(self) -> list[str]:
        return [bucket for kind in get_args(Kind) for bucket in await self.buckets(f"{kind}:")]

    async def threads_by_bucket(self) -> dict[str, str]:
        """Return the thread that owns each shelf's bucket, for when the fields are too damaged to say."""
        return {self._bucket("shelf", thread_id): thread_id for thread_id in await self.every_thread()}

    def _bucket(self, kind: Kind, name: str) -> str:
        return f"{kind}:{masked(name)}"

    def _locate(self, name: str, key: str | None) -> tuple[str, str]:
        return self._bucket("value" if key is None else "shelf", name), digest(key or "")

    async def _entries(self, bucket: str, name: str) -> list[_Entry]:
        entries = []
        with skippable(name):
            for field, data in (await self.fields(bucket)).items():
                with skippable(name):
                    entries.append(self._decode(bucket, field, data))
        return sorted(entries)

    def _encode(self, name: str, key: str | None, value: str) -> str:
        text = f"{json.dumps([name, key or ''])}\n{value}"
        return self.cipher.seal(text, place=field_place(*self._locate(name, key)))

    def _decode(self, bucket: str, field: str, data: str) -> _Entry:
        names, newline, value = self.cipher.unseal(data, place=field_place(bucket, field)).partition("\n")
        with suppress(ValidationError):
            name, key = _NAMES.validate_json(names)
            if newline and bucket.endswith(masked(name)) and field == digest(key):
                return _Entry(name, key, value)
        raise Damaged(f"A record in {field_place(bucket, field)}", "it does not begin with its own name")

    @abstractmethod
    def ledgers(self) -> list[str]:
        """Return the buckets that count writes by key id. A write counts itself, in the same transaction."""

    @abstractmethod
    async def buckets(self, prefix: str) -> list[str]: ...

    @abstractmethod
    async def fields(self, bucket: str) -> dict[str, str]:
        """Return a bucket's fields as stored. Bytes that are not UTF-8 come as surrogates."""

    @abstractmethod
    async def swap_field(self, bucket: str, field: str, old: str | None, new: str | None) -> bool:
        """Write or delete a field, if it still holds `old`. None stands for no field."""

    @abstractmethod
    async def _get_field(self, bucket: str, field: str) -> str | None: ...

    @abstractmethod
    async def _set_field(self, bucket: str, field: str, data: str) -> None: ...

    @abstractmethod
    async def _delete_field(self, bucket: str, field: str) -> None: ...


def raw(store: Store) -> KeyValueStore:
    """Return a store's untyped methods, which bypass the indexes.

    `Store` lacks them, so mypy refuses them, and import-linter lets only the store and the records import
    this module. Nothing else can therefore keep data that erasure does not know of.
    """
    return cast(KeyValueStore, store)
