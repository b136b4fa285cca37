"""Read a Postgres URL as providers give it, and connect to what it names."""

import re
import ssl
from dataclasses import dataclass, field
from typing import Any, Self
from urllib.parse import SplitResult, parse_qsl, quote, urlencode, urlsplit

import asyncpg

TIMEOUT_SECONDS = 10.0
_FORM = "write it as postgres://user:password@host:port/database, with the password percent-encoded"
_SCHEMA = re.compile(r"(?!pg_|public$)[a-z_][a-z0-9_]{0,62}")
_OTHER_DRIVERS = re.compile(
    r"channel_binding|connect_timeout|keepalives\w*|tcp_user_timeout|gssencmode|sslsni|sslcompression"
    r"|pgbouncer|connection_limit|pool_timeout|statement_cache_size|supa|uselibpqcompat"
)
"""Options of libpq, Prisma and the like. asyncpg would send them to the server, which refuses them."""


class BadUrl(ValueError):
    """Its message never quotes the URL, which holds a password."""


def _is_cut_by_query(parts: SplitResult) -> bool:
    """Return whether a `?` in the password has begun the query, which then holds the host."""
    return "@" in parts.query and not parts.path


@dataclass(frozen=True)
class Address:
    dsn: str = field(repr=False)
    schema: str
    trusts_system: bool
    """Whether the server's certificate is checked against the system's authorities."""

    @classmethod
    def parse(cls, url: str) -> Self:
        try:
            parts = urlsplit(url)
        except ValueError:
            parts = None
        if parts is None or "@" in parts.path + parts.fragment or _is_cut_by_query(parts):
            raise BadUrl("percent-encode any / ? # [ or ] in its password")
        login, at, hosts = parts.netloc.rpartition("@")
        options = {
            name: value for name, value in parse_qsl(parts.query) if not _OTHER_DRIVERS.fullmatch(name)
        }
        if not _SCHEMA.fullmatch(schema := options.pop("schema", "sayso")):
            raise BadUrl("name a `schema` of Sayso's own, in lower-case letters, digits and underscores")
        if options.pop("ssl", "") in ("true", "require"):
            options.setdefault("sslmode", "require")
        roots, mode = options.get("sslrootcert"), options.get("sslmode")
        if trusts_system := roots == "system" or (mode == "verify-full" and not roots):
            options.pop("sslrootcert", None)
        # asyncpg spells the encoding in another way, for which PgBouncer would set it before every statement.
        query = urlencode({"application_name": "sayso"} | options | {"client_encoding": "UTF8"})
        dsn = f"postgresql://{quote(login, safe='%:')}{at}{hosts}{parts.path}?{query}"
        return cls(dsn, schema, trusts_system and "sslcert" not in options)

    async def connect(self) -> Any:
        context = ssl.create_default_context() if self.trusts_system else None
        try:
            # No statement is prepared unasked, for a pooler would run the next on another connection.
            return await asyncpg.connect(
                self.dsn, ssl=context, statement_cache_size=0, timeout=TIMEOUT_SECONDS
            )
        except OSError:
            raise  # A certificate's error is a ValueError too.
        except asyncpg.ClientConfigurationError as error:
            about_options = re.search("ssl|TLS|certificate|target_session", cause := str(error))
            raise BadUrl(cause.splitlines()[0] if about_options and "IPv6" not in cause else _FORM) from None
        except (ValueError, IndexError, OverflowError):
            raise BadUrl(_FORM) from None
