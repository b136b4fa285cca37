"""What an endpoint's address and a model's name tell of the provider behind them."""

import re
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qsl, unquote, urlsplit

from sayso.core.context.messages import Api
from sayso.models.formats import FORMATS
from sayso.models.formats.chat_completions import ASSISTANT_AFTER_TOOL, NO_REASONING_CONTENT

OPENAI_URL = "https://api.openai.com/v1"
ANTHROPIC_URL = "https://api.anthropic.com"

_AZURE_HOSTS = ("openai.azure.com", "openai.azure.us", "cognitiveservices.azure.com", "services.ai.azure.com")
_FROM_MISTRAL = re.compile(r"(mi|mini|magi|code|dev)stral|(mi|pi|vo)xtral", re.IGNORECASE)
_NEVER_INLINE = re.compile(r"\b(gpt-\d|o\d\b|claude|gemini|grok)", re.IGNORECASE)


@dataclass(frozen=True)
class Address:
    """An endpoint's URL, taken apart. People paste a host, a base URL, or the whole URL of a request."""

    base: str
    """Without a login, a query or an API's own path."""
    host: str
    path: str
    named_api: Api | None
    """The API whose path the URL ended in."""
    query: dict[str, str] = field(repr=False)
    login: tuple[str, str] | None = field(repr=False)

    @classmethod
    def parse(cls, url: str) -> Self:
        parts = urlsplit(url)
        host, path = parts.hostname or "", parts.path.rstrip("/")
        named = next((api for api, each in FORMATS.items() if path.endswith(each.PATH)), None)
        path = path.removesuffix(FORMATS[named].PATH) if named else path
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        if _is_under(host, *_AZURE_HOSTS) and path in ("", "/openai"):
            path = "/openai" if "api-version" in query else "/openai/v1"
        userinfo, _, server = parts.netloc.rpartition("@")
        login = (unquote(parts.username or ""), unquote(parts.password or "")) if userinfo else None
        return cls(f"{parts.scheme}://{server}{path}", host, path, named, query, login)

    @property
    def is_azure(self) -> bool:
        return _is_under(self.host, *_AZURE_HOSTS) or "api-version" in self.query

    def base_for(self, api: Api, model: str) -> str:
        """Return the URL to which an API's path is added."""
        if api == "messages":
            return self.base.removesuffix("/v1")
        if self.is_azure and api == "responses":  # The deployment is named in the body.
            return re.sub(r"(?<=/openai)/deployments/[^/]+$", "", self.base)
        if self.is_azure and self.path == "/openai":
            return f"{self.base}/deployments/{model}"
        return self.base


def default_api(base_url: str | None) -> Api:
    """Return the API to try first at this URL when none is named.

    OpenAI's own models need Responses to call tools. Elsewhere, only Chat Completions is common.
    """
    at = Address.parse(base_url or OPENAI_URL)
    if at.named_api:
        return at.named_api
    # With /v1, Anthropic's host is the address of its OpenAI-compatible endpoint.
    if at.base == ANTHROPIC_URL:
        return "messages"
    return "responses" if _is_under(at.host, "api.openai.com") else "chat"


def known_quirks(at: Address, api: Api, model: str) -> tuple[str, ...]:
    """Return the quirks that are known in advance. Behind an alias, an endpoint's refusal teaches them."""
    applies = {
        ASSISTANT_AFTER_TOOL: _is_under(at.host, "mistral.ai") or _FROM_MISTRAL.search(model),
        NO_REASONING_CONTENT: _is_under(at.host, "mistral.ai", "groq.com", "cerebras.ai"),
    }
    return tuple(quirk for quirk, found in applies.items() if found and api == "chat")


def keeps_reasoning_apart(model: str) -> bool:
    """Whether only its maker serves this model, so that no chat template can open its reasoning for it."""
    return bool(_NEVER_INLINE.search(model)) and "distill" not in model.lower()


def _is_under(host: str, *domains: str) -> bool:
    return f".{host}".endswith(tuple(f".{domain}" for domain in domains))
