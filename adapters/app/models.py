"""The models that the settings name."""

from sayso.adapters.app.settings import Settings
from sayso.agent import Agent
from sayso.models.endpoint import DEFAULT_MODEL, Endpoint, default_api


def endpoint(agent: Agent, settings: Settings) -> Endpoint:
    return Endpoint(
        name=agent.model or settings.model or DEFAULT_MODEL,
        api=settings.model_api or default_api(settings.openai_base_url),
        api_key=settings.openai_api_key or "",
        base_url=settings.openai_base_url,
    )


def fallback(settings: Settings) -> Endpoint | None:
    if not settings.fallback_model:
        return None
    elsewhere = settings.fallback_base_url
    base_url = elsewhere or settings.openai_base_url
    # One provider's key and API must never go to another.
    api, api_key = (None, None) if elsewhere else (settings.model_api, settings.openai_api_key)
    return Endpoint(
        name=settings.fallback_model,
        api=api or default_api(base_url),
        api_key=settings.fallback_api_key or api_key or "",
        base_url=base_url,
    )
