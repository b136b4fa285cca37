"""A second model, for while the first is down."""

from datetime import datetime, timedelta

from sayso.models.protocol import ModelClient

_AVOID_FOR = timedelta(minutes=1)


class Fallback:
    """Chooses between an agent's model and the fallback model.

    Each worker learns of an outage for itself. The log says which model each call went to.
    """

    def __init__(self, model: ModelClient | None = None) -> None:
        self._model = model
        self._down_until: dict[tuple[str, str], datetime] = {}

    def choose(self, first: ModelClient, now: datetime) -> ModelClient:
        return self._model if self._model and now < self._down_until.get(_key(first), now) else first

    def failed(self, first: ModelClient, tried: ModelClient, now: datetime) -> bool:
        """Note an outage of `tried`, and return whether the next call goes to the fallback.

        The two models take turns for as long as both are down.
        """
        self._down_until[_key(first)] = now + _AVOID_FOR if tried is first else now
        return self._model is not None and tried is first


def _key(model: ModelClient) -> tuple[str, str]:
    """One name can be down at one provider, and up at another."""
    return model.name, model.dialect.endpoint
