"""Join each agent's model, and the fallback, to the provider that the app or the settings name."""

from sayso.adapters.app.settings import Settings
from sayso.agent import Agent, Bot
from sayso.core.context.messages import Api
from sayso.core.record import replace
from sayso.errors import SetupError
from sayso.models import faults
from sayso.models.definition import Model
from sayso.models.endpoint import DEFAULT_CLAUDE, DEFAULT_MODEL, Endpoint
from sayso.pipeline import Pipeline
from sayso.runtime.runtime import log

_OF_THE_FALLBACK = faults.Names(
    key="SAYSO_FALLBACK_API_KEY",
    url="SAYSO_FALLBACK_BASE_URL",
    model="SAYSO_FALLBACK_MODEL",
    api="SAYSO_FALLBACK_MODEL_API",
)


def endpoint(agent: Agent, settings: Settings) -> Endpoint:
    own = faults.Names(*(f"the {key} of {agent.name}" for key in ("api_key", "base_url", "model", "api")))
    if isinstance(model := agent.model, Model):
        # Anthropic's key is not for whatever OPENAI_BASE_URL names.
        if (model.api_key or "").startswith("sk-ant-") and not (model.api or model.base_url):
            model = replace(model, api="messages")
        return _endpoint(model, settings, own)
    if model:
        return _endpoint(Model(model), settings, own)
    name = settings.model or (DEFAULT_CLAUDE if settings.model_api == "messages" else DEFAULT_MODEL)
    return _endpoint(Model(name), settings, faults.OPENAI)


def fallback(settings: Settings) -> Endpoint | None:
    if not settings.fallback_model:
        return None
    model = Model(
        settings.fallback_model,
        api=settings.fallback_model_api,
        base_url=settings.fallback_base_url,
        api_key=settings.fallback_api_key,
    )
    return _endpoint(model, settings, _OF_THE_FALLBACK)


def usable_fallback(settings: Settings) -> Endpoint | None:
    """Return the fallback, unless it has neither a key nor an address. The first model works without it."""
    spare = fallback(settings)
    if spare and not spare.is_set_up:
        log.warning("%s is not set, so the fallback model %s is not used.", spare.names.key, spare.name)
        return None
    return spare


def _endpoint(model: Model, settings: Settings, own: faults.Names) -> Endpoint:
    """Fill in from the settings what a model leaves out. `own` says what its own fields are called."""
    api = model.api or (None if model.base_url else _api_for(model.name, settings))
    base_url: str | None
    if model.base_url:  # One provider's key and API must never go to another.
        base_url, api_key, names = model.base_url, None, own
    elif api == "messages":
        base_url, api_key, names = settings.anthropic_base_url, settings.anthropic_api_key, faults.ANTHROPIC
    else:
        base_url, api_key, names = settings.openai_base_url, settings.openai_api_key, faults.OPENAI
    given = {"model": model.name, "key": model.api_key, "api": model.api}
    names = replace(names, **{field: getattr(own, field) for field, value in given.items() if value})
    return Endpoint(
        name=model.name,
        api=api,
        api_key=model.api_key or api_key or "",
        base_url=base_url,
        headers=model.headers,
        options=model.options,
        price=model.price,
        names=names,
        is_default=not model.base_url,
    )


def _api_for(name: str, settings: Settings) -> Api | None:
    """Return `SAYSO_MODEL_API`, unless that would send one maker's model to the other maker's own service."""
    if name.startswith("claude") and not settings.openai_base_url:
        return "messages"
    if name.startswith("gpt-") and settings.model_api == "messages" and not settings.anthropic_base_url:
        return None
    return settings.model_api


def in_use(bot: Bot, settings: Settings) -> list[Endpoint]:
    """Return one endpoint for each model that the bot's agents call, and then the fallback."""
    agents: list[Agent] = []
    for agent in bot.own_agents.values():
        if not isinstance(agent, Pipeline) and all(agent.model != other.model for other in agents):
            agents.append(agent)
    spare = fallback(settings) if agents else None
    return [*(endpoint(agent, settings) for agent in agents), *filter(None, [spare])]


def has_model(bot: Bot, settings: Settings) -> bool:
    """Whether a real model is set up for any agent. Otherwise a trial can use the scripted one."""
    return any(
        endpoint(agent, settings).is_set_up
        for agent in (bot.agent, *bot.own_agents.values())
        if agent.takes_messages
    )


def require_models(bot: Bot, settings: Settings) -> None:
    for each in in_use(bot, settings):
        if not each.is_set_up and each.names.model == _OF_THE_FALLBACK.model:
            continue
        if not each.is_set_up and each.names.key == faults.OPENAI.key and settings.anthropic_api_key:
            raise SetupError(
                f"OPENAI_API_KEY is not set, and {each.name} needs it: set it, or choose one of Anthropic's "
                "models with SAYSO_MODEL_API=messages."
            )
        each.check()
