"""What the model has been used for, and at what cost."""

from pydantic import BaseModel

from sayso.core.context.messages import Usage
from sayso.core.events import ModelReplied, ModelStarted, Summarised
from sayso.records.history import Period, Progress, scan
from sayso.store.catalogue import SETUPS
from sayso.store.damage import skippable
from sayso.store.protocol import Store


class Total(BaseModel):
    agent: str
    model: str
    prompt_version: str
    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float = 0.0
    unpriced_calls: int = 0

    def add(self, used: Usage) -> None:
        self.input_tokens += used.input_tokens
        self.output_tokens += used.output_tokens
        self.usd = round(self.usd + (used.usd or 0), 9)
        self.calls += 1
        self.unpriced_calls += used.usd is None


async def usage(store: Store, period: Period, progress: Progress) -> list[Total]:
    """Total the answered model calls that began in the period, the most expensive first."""
    totals: dict[tuple[str, str, str], Total] = {}
    versions: dict[str, tuple[str, str]] = {}
    async for _, moments in scan(store, Period(since=period.since), progress):
        events = (moment.event for moment in moments)
        used = {
            event.attempt: event.usage for event in events if isinstance(event, ModelReplied | Summarised)
        }
        for moment in moments:
            started, agent = moment.event, moment.before.agent
            if isinstance(started, ModelStarted) and started.id in used and started.at in period:
                if started.setup not in versions:
                    versions[started.setup] = await _version(store, started.setup)
                model, prompt = versions[started.setup]
                empty = Total(agent=agent, model=model, prompt_version=prompt)
                totals.setdefault((agent, model, prompt), empty).add(used[started.id])
    return sorted(totals.values(), key=lambda total: (-total.usd, -total.calls, total.agent))


async def _version(store: Store, digest: str) -> tuple[str, str]:
    with skippable(SETUPS.name(digest)):
        if setup := await SETUPS.at(digest).get(store):
            return setup.model, setup.prompt_version
    return "unknown", "unknown"
