"""Hide a server's credentials from whatever it, or the SDK, says."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sayso.tools.mcp.toolset import Options
from sayso.tools.secrecy import SecretMasker, is_distinctive

_SECRET_NAME = re.compile(r"TOKEN|SECRET|PASS|KEY|CREDENTIAL|AUTH(?!OR)|COOKIE|PAT$", re.IGNORECASE)
_URL_PASSWORD = re.compile(r"://[^\s:/@]*:([^\s/]+)@")
_ASSIGNMENT = re.compile(r"([\w-]+)=([^\s&;]+)")
_TOKEN = re.compile(r"(?<![\w-])(?=[\w-]*\d)(?=[\w-]*[A-Za-z])[\w-]{24,}")
_SDK_LOGGERS = re.compile(r"client|mcp\.(client|shared)\..+|http(x|core)2(\..+)?")


class Credentials(logging.Filter):
    """Finds the secrets in a server's options, and removes them from text, JSON and the SDK's logs."""

    def __init__(self, options: Options) -> None:
        super().__init__()
        # A server may echo a header without its scheme, and print a key line by line.
        headers = {part for value in options.headers.values() for part in (value, value.split()[-1])}
        lines = {line.strip() for secret in _embedded(options) for line in secret.splitlines()}
        secrets = {part for part in headers if len(part) >= 8} | set(filter(is_distinctive, lines))
        self.hide = SecretMasker(secrets)

    def hide_within(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self.hide(key): self.hide_within(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.hide_within(item) for item in value]
        return self.hide(value) if isinstance(value, str) else value

    def filter(self, record: logging.LogRecord) -> bool:
        # Its tracebacks quote the server's words cut short, where half a secret would go unnoticed.
        record.msg, record.args, record.exc_info = self.hide(record.getMessage()), (), None
        return True

    @contextmanager
    def hidden_from_sdk_logs(self) -> Iterator[None]:
        names = filter(_SDK_LOGGERS.fullmatch, list(logging.root.manager.loggerDict))
        loggers = [logging.getLogger(name) for name in names]
        for logger in loggers:
            logger.addFilter(self)
        try:
            yield
        finally:
            for logger in loggers:
                logger.removeFilter(self)


def _embedded(options: Options) -> Iterator[str]:
    named = list(options.env.items())
    for text in (options.url or "", *options.argv, *options.env.values(), *options.headers.values()):
        named += _ASSIGNMENT.findall(text)
        yield from _URL_PASSWORD.findall(text)
        if not text.startswith(("/", ".")):  # A folder's name may look like a token.
            yield from _TOKEN.findall(text)
    for flag, value in zip(options.argv, options.argv[1:], strict=False):
        if flag.startswith("--") and not value.startswith("-"):
            named.append((flag, value))
    yield from (value for name, value in named if _SECRET_NAME.search(name))
