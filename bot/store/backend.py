"""What Redis and SQLite have in common, below the protocol."""

from abc import abstractmethod

from sayso.store.cipher import Cipher
from sayso.store.keyvalue import Boxes
from sayso.store.logs import Logs


class Backend(Logs, Boxes):
    cipher = Cipher()

    @abstractmethod
    async def scrub(self) -> None:
        """Rid the files of what has been overwritten."""
