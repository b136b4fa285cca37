"""A second model, for while the first is down."""

from datetime import datetime, timedelta

from sayso.models.protocol import Model

_AVOID_FOR = timedelta(minutes=1)


class Fallback:
    """Chooses between an agent's model and the fallback model.

    Each worker learns of an outage for itself. The log says which model each call went to.
    """

    def __init__(self, model: Model | None = None) -> None:
        self._model = model
        self._down_until: dict[str, datetime] = {}

    def choose(self, first: Model, now: datetime) -> Model:
        return self._model if self._model and now < self._down_until.get(first.name, now) else first

    def failed(self, first: Model, tried: Model, now: datetime) -> bool:
        """Note an outage of `tried`, and return whether the next call goes to the fallback.

        The two models take turns for as long as both are down.
        """
        self._down_until[first.name] = now + _AVOID_FOR if tried is first else now
        return self._model is not None and tried is first
