"""A model that is reached over HTTP: `transport` posts the request, and `formats` parses the reply."""

import json
import logging
import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sayso.core.context.messages import Api, Dialect, Replay, Usage
from sayso.core.text import digest, well_formed
from sayso.errors import SetupError
from sayso.models import faults, markup, pricing, providers
from sayso.models.definition import secrets_among
from sayso.models.formats import FORMATS
from sayso.models.formats.common import ParsedReply, ReportedError, Tokens, UnfinishedError
from sayso.models.protocol import BYTES_PER_TOKEN, ModelError, Reply, Request
from sayso.models.transport import Transport

DEFAULT_MODEL = "gpt-6.1-terra"
DEFAULT_CLAUDE = "claude-sonnet-5-5"

_log = logging.getLogger("sayso")


class Endpoint:
    """A `ModelClient` for one model at one address. Every failure is raised as a `ModelError`.

    Args:
        api: By default it follows from the address, and becomes Responses if the model asks for that.
        names: What its settings are called, for the remedies in errors.
        is_default: It is the endpoint of the settings, for which the SDK's own variables are meant.
    """

    def __init__(
        self,
        *,
        name: str,
        api: Api | None,
        api_key: str,
        base_url: str | None = None,
        headers: Mapping[str, str] = {},
        options: Mapping[str, Any] = {},
        price: pricing.Price | None = None,
        names: faults.Names = faults.OPENAI,
        is_default: bool = True,
    ) -> None:
        self._may_change_api = api is None
        api = api or providers.default_api(base_url)
        self.name, self.api, self.names = name, api, names
        self.is_set_up = bool(api_key or base_url or secrets_among("", headers))
        """A local endpoint needs only its URL."""
        self._api_key, self._price = api_key.strip(), price
        makers_url = providers.ANTHROPIC_URL if api == "messages" else providers.OPENAI_URL
        at = self._address = providers.Address.parse(base_url or makers_url)
        self.dialect = Dialect(
            endpoint=digest(at.base), options=dict(options), quirks=providers.known_quirks(at, api, name)
        )
        secrets = [*secrets_among(self._api_key, headers), *(at.login or ())[1:]]
        secrets += (value for key, value in at.query.items() if key != "api-version")
        self._faults = faults.Explainer(name, names, secrets)
        self._transport = Transport(
            api,
            at.base_for(api, name),
            api_key=self._api_key,
            headers=self._key_header(headers) | dict(headers),
            query=at.query,
            login=at.login,
            is_default=is_default,
        )
        self._always_opens = providers.keeps_reasoning_apart(name)
        self._starts_in_reasoning = False if self._always_opens else None
        """Whether its replies begin as reasoning with no opening tag. None until one has shown that."""

    def _key_header(self, given: Mapping[str, str]) -> dict[str, str]:
        """The SDKs send the key as a bearer token, which Azure and Anthropic's imitators may not read."""
        name = "x-api-key" if self.api == "messages" else "api-key" if self._address.is_azure else ""
        is_token = self._api_key.startswith("eyJ")  # From Microsoft Entra.
        wanted = name and self._api_key and not is_token and name not in map(str.lower, given)
        return {name: self._api_key} if wanted else {}

    def check(self) -> None:
        """Raise `SetupError` for what would make every call fail or go unpriced. It makes no request."""
        if not self.is_set_up:
            raise SetupError(
                f"{self.names.key} is not set: set it, or {self.names.url} for a model that needs no key."
            )
        self._transport.require_sdk()
        if isinstance(self._price, str) and self._cost(Tokens(input=0, output=0)) is None:
            raise SetupError(
                f"No price is listed for {self._price!r}: give the price of {self.name} in dollars."
            )

    def warm_up(self) -> None:
        """Load the SDK and the prices. This blocks, so run it in a thread. It makes no request."""
        self._cost(Tokens(input=0, output=0))
        self._transport.warm_up()

    async def close(self) -> None:
        await self._transport.close()

    async def reply(self, request: Request) -> Reply:
        if not (self._api_key.isascii() and self._api_key.isprintable()):
            raise ModelError("auth", f"{self.names.key} holds a character that no key has; copy it again.")
        if not self._address.base.startswith(("http://", "https://")):
            raise ModelError(
                "refused", f"{self.names.url} is not a web address; start it with https:// or http://."
            )
        wire_format, tools = FORMATS[request.setup.api], [tool.name for tool in request.setup.tools]
        url = self._address.base_for(request.setup.api, self.name) + wire_format.PATH
        preview = markup.Preview(request.on_text, in_reasoning=self._starts_in_reasoning is not False)
        # What was caught can quote the key, so it is not kept as a cause.
        try:
            events, headers = await self._transport.post(
                url, request.body, lambda event: preview.add(wire_format.new_text(event))
            )
            parsed = wire_format.read(events)
            return self._finish(request, parsed, tools, headers.get("x-ms-served-model") or parsed.model)
        except ReportedError as error:
            may_change = self._may_change_api and request.setup.api == "chat"
            tried = (*request.setup.dialect.quirks, *([] if may_change else [faults.NEEDS_RESPONSES]))
            failure = self._faults.diagnose(error, tried)
        except faults.Known as error:
            failure = self._faults.explain(error.rule, error.detail)
        except UnfinishedError:
            failure = self._faults.explain(faults.OUTAGE, "its reply ended early")
        if failure.quirk == faults.NEEDS_RESPONSES:
            self.api = "responses"
        elif failure.quirk:
            quirks = tuple(sorted({*self.dialect.quirks, failure.quirk}))
            self.dialect = self.dialect.model_copy(update={"quirks": quirks})
        raise failure

    def _finish(self, request: Request, parsed: ParsedReply, tools: list[str], served: str) -> Reply:
        """Make a parsed reply fit to store: well-formed text with no markup, complete usage, and a price."""
        tokens, answer = _estimate_missing(request, parsed), self._without_reasoning(parsed)
        markup_at = markup.find_call(answer, tools)
        # No arguments at all means a tool without parameters, unless the reply was cut before they began.
        nothing = "" if parsed.cut_off else "{}"
        return Reply(
            text=well_formed(answer[:markup_at]),
            calls=tuple(
                (well_formed(name), well_formed(arguments) if arguments.strip() else nothing)
                for name, arguments in parsed.calls
            ),
            replay=_replay(request, parsed),
            usage=Usage(
                input_tokens=tokens.input, output_tokens=tokens.output, usd=self._cost(tokens, served)
            ),
            cut_off=parsed.cut_off,
            call_as_text=markup_at is not None and not parsed.calls,
        )

    def _without_reasoning(self, parsed: ParsedReply) -> str:
        is_whole, known = not parsed.cut_off, self._starts_in_reasoning
        answer, was_unopened = markup.without_reasoning(
            parsed.text, is_whole=is_whole, in_reasoning=bool(known), always_opens=self._always_opens
        )
        if was_unopened and not known:
            _log.warning(
                "%s wrote a lone closing tag, so what came before is dropped as reasoning.", self.name
            )
            self._starts_in_reasoning = True
        elif is_whole and answer.strip() and known is None:
            self._starts_in_reasoning = False
        return answer

    def _cost(self, tokens: Tokens, served: str = "") -> float | None:
        """Price a call. `served` is the model that the endpoint says it used."""
        if isinstance(self._price, Mapping):
            return pricing.at_rates(tokens, self._price)
        # On Azure, the name is whatever someone called a deployment.
        names = (served, self.name) if self._address.is_azure else (self.name, served)
        listed_as = (self._price,) if isinstance(self._price, str) else names
        return pricing.as_listed(tokens, *listed_as, base_url=self._address.base)


def _replay(request: Request, parsed: ParsedReply) -> Replay | None:
    """Return what must go back with this turn, marked with where it is valid."""
    setup, data = request.setup, parsed.replay
    if not data:
        return None
    if setup.dialect.endpoint:
        data = data | {"endpoint": setup.dialect.endpoint}
    if parsed.is_bound_to_request:
        data = data | {"request": digest(request.body)}
    clean = json.loads(well_formed(json.dumps(data, ensure_ascii=False)))
    return Replay(api=setup.api, model=setup.model, data=clean)


def _estimate_missing(request: Request, parsed: ParsedReply) -> Tokens:
    """Estimate the token counts that the endpoint left out, so that no call looks free to a budget."""
    return replace(
        parsed.tokens,
        input=parsed.tokens.input or request.tokens,
        output=parsed.tokens.output or math.ceil(len(well_formed(parsed.written).encode()) / BYTES_PER_TOKEN),
    )
