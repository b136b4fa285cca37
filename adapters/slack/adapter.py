"""Slack as the runtime sees it: who wrote, where a card goes, and how to send."""

from collections.abc import Collection, Sequence
from functools import partial
from weakref import WeakValueDictionary

from sayso.adapters.slack import downloads, earlier
from sayso.adapters.slack.answers import Answers
from sayso.adapters.slack.api import SlackApi, SlackError
from sayso.adapters.slack.channels import is_dm
from sayso.adapters.slack.chores import Chores
from sayso.adapters.slack.directory import Directory
from sayso.adapters.slack.kit import Pointer
from sayso.adapters.slack.orphans import Orphans
from sayso.adapters.slack.posting import Poster
from sayso.adapters.slack.screen import SlackScreen
from sayso.agent import Bot
from sayso.core.approvals.cards import Card
from sayso.core.approvals.requests import Policy
from sayso.core.delivery.outbox import Answer, Delivery, Notice
from sayso.core.delivery.routing import Contact
from sayso.core.events import Admitted, HumanResponse, Inbound, MessageReceived, Remark
from sayso.core.people import Place
from sayso.core.thread import Thread
from sayso.runtime.adapter import Rooms, Searchable, Sent, SomeContacts
from sayso.runtime.runtime import Runtime
from sayso.runtime.screen import Live
from sayso.store.catalogue import SLACK_CARDS, CardPointer
from sayso.store.threads import current

NAME = "slack"


def named_channels(bot: Bot) -> list[str]:
    """The channels in `routes` and `allow`, each as an id or a `#name`."""
    allowed = (channel for agent in bot.agents.values() for channel in agent.allowed_channels)
    places = (place.lower() if place.startswith("#") else place for place in (*bot.routes, *allowed))
    return [
        place for place in dict.fromkeys(places) if place.startswith(("#", "C", "G")) and "@" not in place
    ]


class SlackAdapter(Live, Rooms, Searchable):
    name = NAME

    def __init__(
        self, runtime: Runtime, api: SlackApi, directory: Directory, chores: Chores, *, streaming: bool
    ) -> None:
        self._runtime = runtime
        self._api = api
        self._directory = directory
        self._channels = directory.channels
        self._poster = Poster(api, directory, Orphans(runtime, api))
        self._answers = Answers(runtime, api, directory, self._poster)
        self._new_screen = partial(SlackScreen, runtime, api, directory, chores, streaming=streaming)
        self._screens: WeakValueDictionary[str, SlackScreen] = WeakValueDictionary()

    def screen(self, thread_id: str) -> SlackScreen:
        screen = self._screens[thread_id] = self._new_screen()
        return screen

    async def admit(self, thread: Thread, event: Inbound, by: Sequence[str]) -> Admitted:
        if isinstance(event, MessageReceived) and event.via:
            return await self._audience(thread.place.channel, event)
        person = await self._directory.person(event.author.id)
        is_vote, groups = isinstance(event, HumanResponse), [entry for entry in by if entry.startswith("@")]
        roles = tuple([g for g in groups if person.id in await self._directory.members(g, fresh=is_vote)])
        if isinstance(event, HumanResponse):
            return Admitted(of=event.seq, person=person, roles=roles)
        if event.origin.get("external") and not await self._directory.is_in_member_team(person.id):
            person = person.model_copy(update={"is_member": False, "email": None})
        shared = bool(event.origin.get("shared"))
        remembers = any(agent.memory for agent in self._runtime.bot.agents.values())
        admitted = Admitted(
            of=event.seq,
            person=person,
            roles=roles,
            may_self_approve=person.is_member,
            exposed=shared,
            venue=f"{NAME}:{thread.place.channel}",
            public=remembers and await self._channels.is_public(thread.place.channel),
            attachments=await downloads.read(self._runtime, self._api, thread, event),
        )
        if event.origin.get("card"):
            return await self._about_a_card(
                thread, admitted, Pointer.model_validate_json(event.origin["card"])
            )
        remarks = (
            ()
            if thread.context.history or thread.context.unread
            else await self._earlier(thread.place, event)
        )
        # Another app in the thread is an outsider, but not a reader to keep cards from.
        guests = any(r.author and not r.author.is_member and not r.author.id.startswith("B") for r in remarks)
        return admitted.model_copy(update={"earlier": remarks, "exposed": shared or guests})

    async def _audience(self, channel: str, message: MessageReceived) -> Admitted:
        """A trigger's message comes with no event that says whether the channel is shared."""
        return Admitted(
            of=message.seq,
            person=message.author,
            exposed=await self._channels.is_shared(channel),
            venue=f"{NAME}:{channel}",
            public=await self._channels.is_public(channel),
        )

    async def _about_a_card(self, thread: Thread, admitted: Admitted, pointer: Pointer) -> Admitted:
        """Staff ask under a card that is away from its thread. What they say never gets back there."""
        if not admitted.person.is_member:
            return admitted.model_copy(update={"refusal": "Sorry, I cannot discuss this with you."})
        source = await self._runtime.retry_store(partial(current, self._runtime.store, pointer.thread))
        remarks = (
            ()
            if thread.context.history or thread.context.unread
            else earlier.on_card(source, pointer.request)
        )
        return admitted.model_copy(update={"earlier": remarks, "advising": True, "agent": source.agent})

    async def _earlier(self, place: Place, message: MessageReceived) -> tuple[Remark, ...]:
        if message.origin["ts"] != place.thread:
            return await earlier.in_thread(self._api, self._directory, place, before=message.origin["ts"])
        if is_dm(place.channel):
            return await self._runtime.retry_store(partial(earlier.in_dm, self._runtime.store, place))
        return ()

    async def aliases(self, thread: Thread, message: MessageReceived) -> Sequence[str]:
        channel = (await self._directory.resolve(thread.place)).channel
        used = [name for name in named_channels(self._runtime.bot) if name.startswith("#")]
        return [channel, *await self._channels.names(channel, used)]

    async def contacts(self, thread: Thread, policy: Policy) -> Sequence[Contact]:
        found: list[Contact] = []
        try:
            async for person in self._directory.people(policy.by):
                found.append(Contact(person, Place(adapter=NAME, channel=person.id)))
        except SlackError as error:
            raise SomeContacts(error, found) from None
        return found

    async def room(self, place: Place) -> Place | None:
        if is_dm(place.channel):
            return None
        if place.thread:
            return place
        return place.model_copy(update={"channel": await self._channels.id_of(place.channel)})

    async def readers(self, room: Place, people: Sequence[str]) -> Collection[str]:
        return await self._channels.among((await self._directory.resolve(room)).channel, people)

    async def find(self, thread: Thread, delivery: Delivery) -> Sent:
        return await self._poster.find(thread.id, delivery)

    async def send(self, thread: Thread, delivery: Delivery, content: Answer | Notice | Card) -> Sent:
        if isinstance(content, Answer):
            return await self._answers.send(thread, delivery, content, self._screens.get(thread.id))
        sent = await self._poster.send(thread, delivery, content)
        if isinstance(content, Card) and not delivery.ref and not delivery.place.thread:
            request = content.request
            pointer = CardPointer(thread=content.thread_id, request=request.id, revision=request.revision)
            await self._runtime.retry_store(
                partial(SLACK_CARDS.at(sent.ref).put, self._runtime.store, pointer)
            )
        return sent
