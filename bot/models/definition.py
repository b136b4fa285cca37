"""`Model`: one agent's own provider, request options and price."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, get_args
from urllib.parse import urlsplit

from sayso.core.context.messages import Api
from sayso.models.pricing import RATES, Price
from sayso.models.providers import Address

_RESERVED = {
    "model": "give the model's name as the first argument",
    **dict.fromkeys(("system", "instructions"), "use the agent's `prompt`"),
    **dict.fromkeys(("tools", "functions", "function_call"), "use the agent's `tools`"),
    **dict.fromkeys(
        ("messages", "input", "prefill", "conversation", "previous_response_id"),
        "the conversation comes from the thread's log, so leave it out",
    ),
    **dict.fromkeys(("stream", "background", "n"), "Sayso reads one streamed reply, so leave it out"),
    # Libraries take these beside the body. In it, they would be ignored and also logged.
    **dict.fromkeys(("api_key", "base_url", "headers"), "give it beside `options`, and not inside"),
    "extra_headers": "use `headers`",
    "extra_body": "put its keys straight into `options`",
    "extra_query": "put the query in `base_url`",
}
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_FRAMING_HEADERS = ("content-length", "content-type", "transfer-encoding")
_PUBLIC_HEADER = re.compile(r"referer|title|user-agent|beta|version", re.IGNORECASE)
_NAME_OF_A_KEY = re.compile(r"auth|key|token|secret|pass|cookie|sig|credential|code", re.IGNORECASE)
_LOOKS_RANDOM = re.compile(r"(?=\S*\d)\S{16}|[^\W_]{20}")


@dataclass(frozen=True)
class Model:
    """A model with its own provider, request options or price.

    Args:
        name: The provider's name for the model. On Azure, the deployment's.
        api: "chat", "responses" or "messages". By default it follows from `base_url`, or from the settings.
        base_url: Its endpoint, which is never sent a key from the settings. By default, the settings' one.
        api_key: Its key. Without a `base_url`, by default the one in the settings.
        headers: Sent with every request, and never logged.
        options: More fields for the request's body, as the API names them. They are logged.
        price: Dollars for a million tokens, as `{"input": 2, "output": 10}` or `(2, 10)`. The keys
            `cache_read` and `cache_write` are optional. Or the name of a listed model that costs the same.
    """

    name: str
    _: KW_ONLY
    api: Api | None = None
    base_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    options: Mapping[str, Any] = field(default_factory=dict)
    price: Price | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.name, str) and self.name.strip()):
            raise ValueError('Model takes a model\'s name first, such as Model("claude-sonnet-5-5").')
        if self.api not in (None, *get_args(Api)):
            raise ValueError(f'api={self.api!r} must be "chat", "responses" or "messages".')
        checked = {
            "name": self.name.strip(),
            "base_url": None if self.base_url is None else _web_address(self.base_url),
            "api_key": None if self.api_key is None else _header_value(self.api_key, "api_key"),
            "headers": _headers(self.headers),
            "options": _options(self.options),
            "price": _price(self.price),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def __hash__(self) -> int:
        return hash((self.name, self.api, self.base_url))

    @property
    def secrets(self) -> list[str]:
        """What is masked in all text. A header such as `X-Team: customer-support` must not garble it."""
        at = Address.parse(self.base_url or "")
        keys = {
            name: value for name, value in (at.query | dict(self.headers)).items() if _is_key(name, value)
        }
        return [*secrets_among(self.api_key or "", keys), *(at.login or ())[1:]]


def _is_key(name: str, value: str) -> bool:
    return bool(_NAME_OF_A_KEY.search(name) or _LOOKS_RANDOM.search(value))


def secrets_among(api_key: str, headers: Mapping[str, str]) -> list[str]:
    """Return the key and the headers' values, also without a scheme such as `Bearer`."""
    values = [api_key, *(value for name, value in headers.items() if not _PUBLIC_HEADER.search(name))]
    return [secret for value in values if value.strip() for secret in (value, value.split()[-1])]


def _web_address(url: object) -> str:
    try:
        parts = urlsplit(url.strip() if isinstance(url, str) else "")
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return parts.geturl()
    except ValueError:  # Its message can quote a password.
        pass
    raise ValueError("base_url is not a web address: write it as https://host/v1, or leave it out.")


def _header_value(value: object, what: str) -> str:
    if not (isinstance(value, str) and re.fullmatch(r"[ -~]*", value.strip())):
        raise ValueError(f"{what} must be text in plain ASCII, on one line: copy it again.")
    return value.strip()


def _headers(headers: object) -> dict[str, str]:
    if not isinstance(headers, Mapping):
        raise TypeError('headers go by name, such as {"X-Title": "Support"}.')
    for name in headers:
        if not (isinstance(name, str) and _HEADER_NAME.fullmatch(name)):
            # It is not quoted, for it may be a whole header, with its value.
            raise ValueError(
                "A header's name has a character that none can have, such as a colon or a space."
            )
        if name.lower() in _FRAMING_HEADERS:
            raise ValueError(f"The header {name} is set by Sayso: leave it out.")
    return {name: _header_value(value, f"The header {name}") for name, value in headers.items()}


def _options(options: object) -> dict[str, Any]:
    if not isinstance(options, Mapping):
        raise TypeError('options go by name, such as {"max_tokens": 4000}.')
    for name in options.keys() & _RESERVED.keys():
        raise ValueError(f"options cannot have `{name}`: {_RESERVED[name]}.")
    choice = options.get("tool_choice") or "auto"
    if (choice.get("type") if isinstance(choice, Mapping) else choice) != "auto":
        raise ValueError('options can only have a `tool_choice` of "auto": a run needs calls and an answer.')
    try:
        # As they will be read from the log, so that a rebuilt request has the same bytes.
        return dict(json.loads(json.dumps(dict(options), allow_nan=False, ensure_ascii=False).encode()))
    except (TypeError, ValueError) as error:
        raise ValueError(f"options must be plain JSON: {error}.") from None


def _price(price: object) -> Price | None:
    if price is None or isinstance(price, str):
        return price
    if isinstance(price, tuple | list) and len(price) == 2:
        price = dict(zip(RATES, price, strict=False))
    if not (
        isinstance(price, Mapping)
        and {"input", "output"} <= price.keys() <= set(RATES)
        and all(type(rate) in (int, float) and 0 <= rate < math.inf for rate in price.values())
    ):
        raise ValueError(
            "price takes dollars for a million tokens, as `input` and `output`, and optionally `cache_read` "
            "and `cache_write`. Or it takes a listed model's name."
        )
    return dict(price)
