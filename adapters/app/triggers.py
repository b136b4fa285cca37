"""Start the schedules and webhooks in one process."""

from collections.abc import Collection

from sayso.agent import Bot
from sayso.core.context.messages import Attachment
from sayso.core.events import MessageReceived, Triggered
from sayso.core.people import DIRECT, Person, Place
from sayso.errors import SetupError
from sayso.prompts.library import Prompts
from sayso.records.history import TRIGGER
from sayso.runtime.runtime import Runtime
from sayso.triggers import Schedule, Trigger, Webhook, destination


def triggers_of(bot: Bot) -> list[Trigger]:
    return [*bot.schedules, *bot.webhooks]


def require_channel(trigger: Trigger, adapters: Collection[str]) -> None:
    place = destination(trigger)
    if place and place.adapter not in adapters:
        remedy = "set up Slack" if place.adapter == "slack" else f"add {place.adapter} to Bot(adapters=)"
        raise SetupError(f"{trigger.name} posts to {trigger.post_to}: {remedy}, or leave post_to out.")


async def start_schedule(runtime: Runtime, schedule: Schedule, firing_id: str) -> tuple[str, bool]:
    """Gives the thread's id, and whether it is new."""
    author = Person(id=f"schedule:{schedule.name}", name=f"Schedule {schedule.name}", is_member=True)
    message = MessageReceived(author=author, text=runtime.inbound_text(schedule.prompt), via=DIRECT)
    return await _start(runtime, schedule, f"{author.name} is running.", message, firing_id)


async def start_webhook(
    runtime: Runtime, hook: Webhook, delivery: str, payload: Attachment
) -> tuple[str, bool]:
    author = Person(id=f"webhook:{hook.name}", name=f"Webhook {hook.name}", is_member=hook.trusted)
    text = Prompts(runtime.bot.agent.templates)("webhook", prompt=hook.prompt)
    message = MessageReceived(
        author=author,
        text=runtime.inbound_text(text),
        attachments=runtime.inbound_files([payload]),
        via=DIRECT,
    )
    return await _start(runtime, hook, f"{author.name} was called.", message, delivery)


def thread_id_of(trigger: Trigger, firing_id: str) -> str:
    channel = "schedules" if isinstance(trigger, Schedule) else "hooks"
    return Place(adapter=DIRECT, channel=channel, thread=f"{trigger.name}.{firing_id}").id


async def _start(
    runtime: Runtime, trigger: Trigger, line: str, message: MessageReceived, firing_id: str
) -> tuple[str, bool]:
    thread_id, place = thread_id_of(trigger, firing_id), destination(trigger)
    passed_on = message.model_copy(update={"origin": {TRIGGER: thread_id}})
    event = Triggered(text=line, place=place, message=passed_on) if place else message
    appended = await runtime.receive(thread_id, event.model_copy(update={"id": "trigger"}))
    return thread_id, appended == "written"
