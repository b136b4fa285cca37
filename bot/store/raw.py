"""Access to stored text by its raw name, which bypasses the typed indexes.

`Store` lacks these methods, so mypy refuses them, and import-linter lets only the store and the records
import this module. Nothing else can therefore keep data that erasure does not know of.
"""

from typing import cast

from sayso.store.keyvalue import Boxes
from sayso.store.protocol import Store


def raw(store: Store) -> Boxes:
    return cast(Boxes, store)
