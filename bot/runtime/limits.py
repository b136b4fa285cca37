"""The bounds that a runtime works within. Each is a setting: `steps` is `SAYSO_STEPS`, and so on."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from sayso.documents import MAX_PAGES, MAX_SECONDS


class Limits(BaseModel):
    # Budgets and rates
    steps: PositiveInt = 20
    """Model calls in a run, before a person decides whether it goes on. An agent's `Budget` overrides this
    and the next two."""
    usd: PositiveFloat = 1.0
    """Dollars in a run, before a person decides. With no known price, a million tokens count as a dollar."""
    usd_per_day: PositiveFloat = 50.0
    """Dollars in a UTC day, over all threads."""
    usd_per_outsider_per_day: PositiveFloat = 2.0
    """Dollars in a UTC day for each outsider."""
    outsiders_usd_per_day: PositiveFloat | None = None
    """Dollars in a UTC day for all outsiders together. Keep it below `SAYSO_USD_PER_DAY`, so that a flood
    leaves the rest to members."""
    outsiders_open_requests: PositiveInt | None = None
    """Requests that outsiders have raised in this UTC day and that are still open. Past it, their calls that
    need a person are refused."""
    messages_per_minute: PositiveInt = 60
    """Messages from one person. Unverified mail in someone's name is counted apart from their own."""
    caller_requests_per_minute: PositiveInt = 600
    """Requests under a policy and gated proxy calls, for each token."""

    # Sizes
    message_chars: PositiveInt = 100_000
    """Characters kept of a message."""
    file_bytes: PositiveInt = 10 * 2**20
    """The size of a file that someone shares, or that a tool returns."""
    shared_file_bytes: PositiveInt = 100 * 2**20
    """The size of all of `ctx.files`. Past it, the oldest files are left out."""
    document_pages: PositiveInt = MAX_PAGES
    """The pages of a PDF. A longer one is not read."""
    document_seconds: PositiveFloat = MAX_SECONDS
    """Seconds to read a PDF."""
    stored_result_chars: PositiveInt = 200_000
    """Characters kept of a tool's result."""
    shown_result_chars: PositiveInt = 16_000
    """Characters of that result that the model sees."""
    context_tokens: int = Field(default=100_000, ge=2000)
    """What the model's context holds. A longer thread is compacted."""
    context_runs: int = Field(default=200, ge=2)
    """The most earlier answers that the model is shown in full. Past it, the older half is summarised."""
    calls_per_reply: int = Field(default=50, ge=1, le=1000)
    """Tool calls in one model reply, up to 1,000. The rest do not run, and the model is told so."""

    # Timeouts and workers
    tool_timeout: PositiveFloat = 120.0
    """Seconds for a tool call, unless the tool has its own `timeout`."""
    model_timeout: PositiveFloat = 120.0
    """Seconds for a model call."""
    stuck_announce_after: PositiveFloat = 120.0
    """Seconds for which a step may keep failing before people are told."""
    stuck_give_up_after: PositiveFloat = 3600.0
    """Seconds until such a step is given up. A message that is owed is tried until it goes."""
    lease: PositiveFloat = 15.0
    """Seconds until a dead worker's threads pass to another."""
    concurrency: PositiveInt = 500
    """Threads that one process works on at once."""
