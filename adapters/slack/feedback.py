"""Draw the thumbs under a final answer, and store a click on one."""

from pydantic import BaseModel, ValidationError

from sayso.adapters.slack.api import Json
from sayso.adapters.slack.blocks import label
from sayso.channels.host import Host
from sayso.core.events import FeedbackGiven
from sayso.core.people import Person

ACTION = "feedback"


class _Thumb(BaseModel):
    thread: str
    attempt: str
    helpful: bool


def block(thread_id: str, attempt: str) -> Json:
    def thumb(words: str, *, helpful: bool) -> Json:
        value = _Thumb(thread=thread_id, attempt=attempt, helpful=helpful).model_dump_json()
        return {"text": label(words), "value": value}

    thumbs = {
        "type": "feedback_buttons",
        "action_id": ACTION,
        "positive_button": thumb("Helpful", helpful=True),
        "negative_button": thumb("Not helpful", helpful=False),
    }
    return {"type": "context_actions", "elements": [thumbs]}


async def on_feedback(host: Host, body: Json) -> None:
    action, user = body["actions"][0], body["user"]["id"]
    try:
        thumb = _Thumb.model_validate_json(action.get("value") or "")
    except ValidationError:
        return
    if await host.has_thread(thumb.thread):
        given = FeedbackGiven(
            id=f"slack:{user}:{action.get('action_ts')}:{ACTION}",
            author=Person(id=user),
            attempt=thumb.attempt,
            helpful=thumb.helpful,
        )
        await host.receive(thumb.thread, given)
