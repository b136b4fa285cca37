"""The bounds that a runtime works within. Each is a setting: `steps` is `SAYSO_STEPS`, and so on."""

from pydantic import BaseModel, Field, PositiveFloat, PositiveInt

from sayso.documents import MAX_PAGES, MAX_SECONDS


class Limits(BaseModel):
    steps: PositiveInt = 20
    usd: PositiveFloat = 1.0
    usd_per_day: PositiveFloat = 50.0
    usd_per_outsider_per_day: PositiveFloat = 2.0
    outsiders_usd_per_day: PositiveFloat | None = None
    outsiders_open_requests: PositiveInt | None = None
    messages_per_minute: PositiveInt = 60
    caller_requests_per_minute: PositiveInt = 600
    message_chars: PositiveInt = 100_000
    file_bytes: PositiveInt = 10 * 2**20
    shared_file_bytes: PositiveInt = 100 * 2**20
    document_pages: PositiveInt = MAX_PAGES
    document_seconds: PositiveFloat = MAX_SECONDS
    stored_result_chars: PositiveInt = 200_000
    shown_result_chars: PositiveInt = 16_000
    context_tokens: int = Field(default=100_000, ge=2000)
    context_runs: int = Field(default=200, ge=2)
    calls_per_reply: int = Field(default=50, ge=1, le=1000)
    tool_timeout: PositiveFloat = 120.0
    model_timeout: PositiveFloat = 120.0
    stuck_announce_after: PositiveFloat = 120.0
    stuck_give_up_after: PositiveFloat = 3600.0
    lease: PositiveFloat = 15.0
    concurrency: PositiveInt = 500
