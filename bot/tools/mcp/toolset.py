"""`MCP`, which puts a server in an agent's `tools`. Importing this does not load the SDK."""

import re
import shlex
from collections.abc import AsyncIterator, Collection, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field, replace
from fnmatch import fnmatchcase
from os import PathLike, fspath
from typing import Literal, TypeVar
from urllib.parse import urlsplit

from sayso.loopback import is_private
from sayso.tools.approval import Approval
from sayso.tools.durations import Duration, duration
from sayso.tools.headers import check_headers
from sayso.tools.titles import Title, names_in
from sayso.tools.tool import Callback, OpenToolset, Toolset, target_list

T = TypeVar("T")
PATTERN_LISTS = ("include", "read_only", "atomic", "public", "untrusted", "trusted")
"""The options that are lists of patterns."""
_NAME = re.compile(r"[A-Za-z]([A-Za-z0-9-]|_(?!_|$)){0,23}")
_WILDCARD = re.compile(r"[*?]|\[.+?\]")


class _Unlisted:
    tools = ()


@dataclass(frozen=True, eq=False)
class MCP(Toolset):
    """An MCP server's tools. Each needs approval unless it is listed here, whatever the server claims.

    A pattern, such as "get_*", is matched against the server's own name for a tool. No error or repr
    quotes `url`, `command` or a value in `headers` or `env`, since any may hold a secret. In a mapping, the
    most specific pattern is the one with the most literal characters, then an exact name, then the first.

    Each worker has its own connection, and for a `command` its own process, which ends with the worker. A
    list may have 100 pages and 5,000 tools. A result is read whole before it is cut.

    Schemas of drafts 3 to 2020-12 are read, up to 50,000 characters, 2,000 parts and 32 levels. Arguments are
    checked for types, names, `enum`, `const`, bounds, `pattern` and alternatives, with `oneOf` as `anyOf`.
    The server must check the rest, such as `if`, `not`, `format`, `multipleOf` and `uniqueItems`.

    Args:
        name: Your name for the server. The model sees its tools as `name__tool`.
        url: Its streamable HTTP endpoint.
        command: Or the program to start, with its arguments: a list, or a line to split. No shell reads it.
        headers: Sent to `url`, such as `{"Authorization": "Bearer ..."}`.
        auth: Signs in to `url` with OAuth: "person" as each requester, or "shared" once for the bot.
        scopes: The OAuth scopes to ask for. By default, those that the server suggests.
        issuer: The authorisation server. A `client_id` needs it, so that no other is sent the secret.
        client_id: The bot's id there, if you have registered it by hand. Otherwise it registers itself.
        client_secret: That client's secret, if it has one.
        env: Variables for `command`, which inherits only HOME, LOGNAME, PATH, SHELL, TERM and USER.
        include: Patterns for the tools to offer. By default, all.
        read_only: Patterns for the tools that change nothing, so need no approval and may be repeated.
        atomic: Patterns for the tools whose errors mean that nothing happened. Any other's failed write is
            in doubt.
        approval: An `Approval`, or False to run unasked, for all tools that are not read-only. Or a mapping
            from patterns to those, in which the most specific pattern wins. It keeps the limits and the later
            stages of the others that match.
        public: Patterns for the tools that keep their own rule in a thread where an outsider has written.
        untrusted: Patterns for the tools whose results may hold a stranger's words, as for `tool`.
        trusted: Patterns for the exceptions to `untrusted`. Alone, `["*"]` says that all are trusted.
        targets: A mapping from patterns to the arguments that decide where a call's effect or its data goes.
            A tool has those of every pattern that matches it. Under a wildcard, each gets the names that it
            takes. If a tool takes none, or no tool takes a name, their calls all ask after untrusted text.
        title: A mapping from patterns to the titles of their cards, as for `tool`.
        undo: A mapping from patterns to what takes a call back: a callback, or the name of another of the
            server's tools, which is given the arguments that the two share. It need not be in `include`, and
            is under the rule of the tool that it takes back.
        undo_after: A mapping from patterns to how long a call stands before it is undone.
        timeout: Seconds until a call counts as failed or, for a side effect, as in doubt.
    """

    name: str = "mcp"
    _: KW_ONLY
    url: str | None = field(default=None, repr=False)
    command: str | Sequence[str | PathLike[str]] | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    auth: Literal["person", "shared"] | None = None
    scopes: Sequence[str] = ()
    issuer: str | None = None
    client_id: str | None = None
    client_secret: str | None = field(default=None, repr=False)
    include: Sequence[str] = ("*",)
    read_only: Sequence[str] = ()
    atomic: Sequence[str] = ()
    approval: Approval | bool | Mapping[str, Approval | bool] = True
    public: Sequence[str] = ()
    untrusted: Sequence[str] = ()
    trusted: Sequence[str] = ()
    targets: Mapping[str, Sequence[str]] = field(default_factory=dict)
    title: Mapping[str, Title] = field(default_factory=dict)
    undo: Mapping[str, str | Callback] = field(default_factory=dict)
    undo_after: Mapping[str, Duration] = field(default_factory=dict)
    timeout: float = 120
    _otherwise: Approval | bool = field(default=True, repr=False)
    """The rule for the tools that a mapping leaves out. A TOML app can give both kinds of rule at once."""

    def __post_init__(self) -> None:
        if not isinstance(self.name, str) or not _NAME.fullmatch(self.name):
            raise ValueError(
                'MCP takes a short name first, such as MCP("git", command=...): '
                "a letter, then up to 23 letters, digits and hyphens, with single _ between them."
            )
        if (self.url is None) == (self.command is None):
            raise ValueError(f"MCP {self.name} needs either `url` or `command`: give just one.")
        self._check_command() if self.url is None else self._check_url(self.url)
        self._check_auth()
        self._check_rules()
        self._check_mappings()
        self._check_trust()
        self._check_undos()
        if not (isinstance(self.timeout, int | float) and 0 < self.timeout < 1e7):
            raise ValueError(f"MCP {self.name}: timeout={self.timeout!r} must be seconds, above zero.")

    @property
    def has_untrusted(self) -> bool:
        return bool(self.untrusted) and "*" not in self.trusted

    @asynccontextmanager
    async def open(self, *, taken: Collection[str]) -> AsyncIterator[OpenToolset]:
        if self.auth:  # Its tokens and its list are in the store, with which the runtime opens it.
            yield _Unlisted()
            return
        from sayso.tools.mcp.server import Server  # The SDK takes about a second to import.

        async with Server(self, taken).running() as server:
            yield server

    def _check_url(self, url: str) -> None:
        try:
            valid = urlsplit(url).scheme in ("http", "https") and urlsplit(url).hostname
        except ValueError:  # Its message can quote a password.
            valid = False
        if not valid:
            raise ValueError(f"MCP {self.name}: `url` must begin with https:// or http://, and name a host.")
        if self.env:
            raise ValueError(f"MCP {self.name}: `env` is for a `command`. With a `url`, use `headers`.")
        check_headers(self.headers, f"MCP {self.name}")

    def _check_command(self) -> None:
        try:
            program = self.argv[0]
        except (IndexError, TypeError, ValueError):
            program = ""
        if not program:
            raise ValueError(f'MCP {self.name}: write `command` like ["mcp-server-git", "-r", "."].')
        if self.headers:
            raise ValueError(f"MCP {self.name}: `headers` are for a `url`. With a `command`, use `env`.")
        for name, value in self.env.items():
            if not isinstance(value, str):
                raise TypeError(f"MCP {self.name}: {name} in `env` must be text, not {type(value).__name__}.")

    def _check_auth(self) -> None:
        start = f"MCP {self.name}:"
        if self.auth not in (None, "person", "shared"):
            raise ValueError(f'{start} `auth` is "person" or "shared". A fixed token goes in `headers`.')
        if not isinstance(self.scopes, list | tuple) or not all(isinstance(s, str) for s in self.scopes):
            raise TypeError(f'{start} `scopes` takes a list, such as ["read", "write"].')
        object.__setattr__(self, "scopes", tuple(" ".join(self.scopes).split()))
        for option in ("scopes", "issuer", "client_id", "client_secret"):
            value = getattr(self, option)
            if option != "scopes" and value is not None and not (isinstance(value, str) and value.strip()):
                raise ValueError(f"{start} `{option}` must be text. If it comes from a variable, set that.")
            if value and not self.auth:
                raise ValueError(f'{start} `{option}` is for OAuth: add auth="person" or auth="shared".')
        if not self.auth:
            return
        if self.url is None:
            raise ValueError(f"{start} `auth` is for a `url`. A `command` takes its credentials in `env`.")
        for option, url in {"url": self.url, "issuer": self.issuer}.items():
            if url and not is_private(url):
                raise ValueError(
                    f"{start} with `auth`, `{option}` must begin with https://, unless it is local."
                )
        if "authorization" in map(str.lower, self.headers):
            raise ValueError(f"{start} `auth` sets the Authorization header: take that out of `headers`.")
        if self.client_secret and not self.client_id:
            raise ValueError(f"{start} `client_secret` needs its `client_id`.")
        if self.client_id and not self.issuer:
            raise ValueError(
                f"{start} `client_id` needs `issuer`, the URL of the authorisation server that gave it. "
                "Without `client_id`, `sayso doctor` shows the one that the server names."
            )

    def _check_rules(self) -> None:
        for option in PATTERN_LISTS:
            patterns = getattr(self, option)
            if not isinstance(patterns, list | tuple) or not all(isinstance(one, str) for one in patterns):
                raise TypeError(f'MCP {self.name}: `{option}` takes a list of patterns, such as ["get_*"].')
        if not self.include:
            raise ValueError(f"MCP {self.name}: `include` is empty. Leave it out to offer every tool.")
        for rule in self.rules.values() if isinstance(self.approval, Mapping) else [self.approval]:
            if not isinstance(rule, Approval | bool):
                raise TypeError(
                    f"MCP {self.name}: approval={rule!r} is ambiguous: "
                    "pass an Approval, or False to run without asking."
                )

    def _check_mappings(self) -> None:
        for option, example in {"title": "Grant {role}", "undo": "revoke", "undo_after": "2h"}.items():
            given = getattr(self, option)
            if not isinstance(given, Mapping) or not all(isinstance(pattern, str) for pattern in given):
                raise TypeError(
                    f'MCP {self.name}: `{option}` goes by tool, such as {{"grant": "{example}"}}.'
                )
        for option, given in {"title": self.title, "undo": self.undo}.items():
            for pattern, value in given.items():
                if not (callable(value) or (isinstance(value, str) and value)):
                    raise TypeError(
                        f"MCP {self.name}: the `{option}` of {pattern} must be text or a function."
                    )
        for title in self.title.values():
            if isinstance(title, str):
                names_in(title)
        for after in self.undo_after.values():
            duration(after)

    def _check_trust(self) -> None:
        if self.trusted and not self.untrusted and "*" not in self.trusted:
            raise ValueError(
                f"MCP {self.name}: `trusted` makes exceptions to `untrusted`, which is empty. "
                'To trust only those tools, add untrusted = ["*"].'
            )
        for name in filter(_is_exact, self.untrusted):
            if not self.is_untrusted(name):
                raise ValueError(
                    f"MCP {self.name}: {name} is named in `untrusted`, but `trusted` covers it too. "
                    "Take it out of one of them."
                )
        if not isinstance(self.targets, Mapping) or not all(isinstance(one, str) for one in self.targets):
            raise TypeError(f'MCP {self.name}: `targets` goes by tool, such as {{"send_mail": ["to"]}}.')
        for pattern, names in self.targets.items():
            try:
                target_list(names)
            except TypeError as error:
                raise TypeError(f"MCP {self.name}: for {pattern}, {error}") from None

    def _check_undos(self) -> None:
        """Refuse what is wrong whichever tools the server lists. The rest is checked against its list."""
        for pattern, undo in self.undo.items():
            if undo == pattern or (isinstance(undo, str) and self.is_read_only(undo)):
                raise ValueError(
                    f"MCP {self.name}: {undo} cannot undo {pattern}. Name another tool that is not read-only."
                )
        for name in filter(_is_exact, [*self.undo, *self.undo_after]):
            if self.is_read_only(name):
                raise ValueError(f"MCP {self.name}: {name} is read-only, so it has nothing to undo.")
            if not best_match(self.undo, name):
                raise ValueError(f"MCP {self.name}: {name} has an `undo_after`, so give it an `undo` too.")

    @property
    def argv(self) -> list[str]:
        command = self.command or ()
        return shlex.split(command) if isinstance(command, str) else [fspath(word) for word in command]

    @property
    def rules(self) -> Mapping[str, Approval | bool]:
        return self.approval if isinstance(self.approval, Mapping) else {}

    def is_read_only(self, tool: str) -> bool:
        return covers(self.read_only, tool)

    def is_atomic(self, tool: str) -> bool:
        return self.is_read_only(tool) or covers(self.atomic, tool)

    def is_untrusted(self, tool: str) -> bool:
        return covers(self.untrusted, tool) and not covers(self.trusted, tool)

    def approval_for(self, tool: str) -> Approval | None:
        """Return a tool's most specific rule, with the limits and the later stages of its wider ones."""
        rules = _matches(self.rules, tool)
        if not self.is_read_only(tool):
            rules.append(self._otherwise if isinstance(self.approval, Mapping) else self.approval)
        own = rules[0] if rules else False
        tables = [rule for rule in rules if isinstance(rule, Approval)]
        limits = _distinct(limit for rule in tables for limit in rule.limits)
        if own is False:  # That says not to ask, and a hard limit never does.
            hard = [limit for limit in limits if limit.hard]
            return Approval(when=False, limits=hard) if hard else None
        then = _distinct(stage for rule in tables for stage in rule.then)
        return replace(Approval() if own is True else own, limits=limits, then=then)


def covers(patterns: Iterable[str], tool: str) -> bool:
    return any(fnmatchcase(tool, pattern) for pattern in patterns)


def best_match(by_pattern: Mapping[str, T], tool: str) -> T | None:
    return next(iter(_matches(by_pattern, tool)), None)


def _matches(by_pattern: Mapping[str, T], tool: str) -> list[T]:
    """Return the values whose patterns match a tool, the most specific first."""
    ranked = sorted(by_pattern, key=_specificity, reverse=True)
    return [by_pattern[pattern] for pattern in ranked if fnmatchcase(tool, pattern)]


def _specificity(pattern: str) -> tuple[int, bool]:
    """Rank a pattern. Going by order would let `{"*": False, "delete_*": Approval()}` delete unasked."""
    return len(_WILDCARD.sub("", pattern)), _is_exact(pattern)


def _is_exact(pattern: str) -> bool:
    return not _WILDCARD.search(pattern)


def _distinct(items: Iterable[T]) -> tuple[T, ...]:
    """Drop repeats by equality, since an `Approval` that holds a list has no hash."""
    given = list(items)
    return tuple(item for index, item in enumerate(given) if item not in given[:index])
