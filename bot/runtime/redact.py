"""Keep the process's secrets out of the log, the model and the logger."""

import re
from collections.abc import Callable, Iterable, Mapping
from urllib.parse import unquote

from sayso.core.text import SIGN_IN_KEY, clip, well_formed
from sayso.core.thread import Thread
from sayso.store.catalogue import SECRETS
from sayso.store.protocol import Store
from sayso.tools.secrecy import SecretMasker, is_distinctive, references_in

_SECRET_NAME = re.compile(r"(TOKEN|SECRET|PASSWORD|_KEY)$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"(?<=://)([^\s:/@?#]{0,256}:)([^\s/?#\"]{1,1024})(?=@)")
_SIGN_IN_KEY = re.compile(rf"{SIGN_IN_KEY}\w{{1,41}}-[0-9a-f]{{64}}")
_LONGEST_SECRET = 2**18
"""Twice what Linux allows an environment variable, which leaves room for escapes."""


class Redactor:
    """Hides each variable whose name marks it as a secret, any URL's password, and sign-in links' keys."""

    def __init__(self, environment: Mapping[str, str], others: Iterable[str] = ()) -> None:
        secrets = {value.strip() for name, value in environment.items() if _SECRET_NAME.search(name)}
        secrets |= {key.strip() for keys in secrets for key in keys.split(",")}  # Some hold a list of keys.
        secrets.update(others)
        for value in environment.values():
            for _, password in _URL_PASSWORD.findall(value):
                secrets |= {password, unquote(password)}
        self._hide = SecretMasker(filter(is_distinctive, secrets))

    def __call__(self, text: str) -> str:
        return well_formed(_URL_PASSWORD.sub(r"\1[secret]", _SIGN_IN_KEY.sub("[secret]", self._hide(text))))


class Excerpt:
    """Redacts a text and cuts it to a limit, at a cost that follows the limit and not the text."""

    def __init__(self, redact: Callable[[str], str], limit: int, secrets: Iterable[str] = ()) -> None:
        self._redact, self._limit, self._hide = redact, limit, SecretMasker(secrets)
        self._margin = max(_LONGEST_SECRET, self._hide.longest)
        self.reads = limit + 2 * self._margin
        """How many characters of a text are looked at."""

    def __call__(self, text: str, *, is_whole: bool = True) -> str:
        limit = self._limit
        if is_whole and len(text) <= self.reads:
            return clip(self._redact(self._hide(text)), limit)
        # Any cut can split a secret, whose first part is then not recognised. But a secret that the shorter
        # piece splits is whole in the longer, so what the two agree on is safe.
        end = min(len(text), self.reads)
        stops = (max(end - self._margin, 0), end)
        shorter, longer = (self._redact(self._hide(text[:stop]))[:limit] for stop in stops)
        differences = (n for n, (one, other) in enumerate(zip(shorter, longer, strict=False)) if one != other)
        head = shorter if shorter == longer else shorter[: next(differences, len(longer))]
        rest = f"{len(text) - len(head):,} more characters" if is_whole else "more characters"
        return f"{head}\n[cut: {rest}, past the limit of {limit:,}]"


def describe_error(error: BaseException, redact: Callable[[str], str], secrets: Iterable[str] = ()) -> str:
    """Return an exception's type and message, redacted and shortened."""
    return f"{type(error).__name__}: {Excerpt(redact, 500, secrets)(str(error))}".removesuffix(": ")


async def secrets_in(store: Store, thread: Thread, text: str) -> dict[str, str]:
    """Map each stored secret that the text refers to, to its reference."""
    references = dict.fromkeys(references_in(text))
    fetched = {ref: await SECRETS.at(thread.place.id, ref).get(store) for ref in references}
    return {secret: reference for reference, secret in fetched.items() if secret is not None}
