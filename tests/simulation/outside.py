"""What Sayso talks to: two chat services and a model. Each keeps its own account."""

import asyncio
import json
import re
from collections import Counter
from dataclasses import dataclass

from sayso.channels.protocol import Author, ChannelError
from sayso.core.approvals.cards import Card
from sayso.core.context.messages import Dialect, Usage
from sayso.core.delivery.routing import Contact
from sayso.core.people import Person, Place
from sayso.models.protocol import ModelError, Reply

LEADS = ("ULEAD1", "ULEAD2", "ULEAD3")
OUTSIDER = "UGUEST"
USD_A_CALL = 0.001
WANTS_A_PERSON, STAFF_REPLY, SUMMARY = "a person, please", "a reply from", "Between us, they are upset."


def person(name):
    return Person(id=name, is_member=name != OUTSIDER)


@dataclass
class Post:
    place: Place
    content: object
    order: int
    thread: str
    seq: int
    """How far that thread's log had got when the post was claimed."""
    conversation_seq: int = 0
    """For a child's post, how far the conversation's log had got when it arrived."""


class Chat:
    """As in Slack, posting twice makes two messages, unless the sender looks for the first."""

    def __init__(self, name, world):
        self.name, self.posts, self._tags, self._world = name, [], {}, world

    def _must_be_up(self, *parts):
        if self._world.dead in (self.name, *parts):
            raise ChannelError("not_sent", f"injected: {self._world.dead} is dead")

    @property
    def cards(self):
        return [post.content for post in self.posts if isinstance(post.content, Card)]

    async def identify(self, event, approvers):
        author = event.author
        self._must_be_up(f"look-up of {author.id}")
        return Author(author, ("@leads",) * (author.id in LEADS))

    async def contacts(self, policy, place):
        self._must_be_up()
        private = Place(adapter=self.name, channel="leads")
        return [Contact(person(name), private, reads_thread=True) for name in LEADS]

    async def find(self, post):
        self._must_be_up()
        return self._tags.get(post.key, "")

    async def send(self, post):
        self._must_be_up()
        if post.replaces:
            self.posts[int(post.replaces)].content = post.card
            return post.replaces
        if post.retry and (earlier := await self.find(post)):
            return earlier
        self._tags[post.key] = str(len(self.posts))
        place = Place(adapter=self.name, channel=post.channel, thread=post.thread, only_for=post.person)
        self.posts.append(Post(place, post.card or post, self._world.tick(), post.log, post.seq))
        if self._world.has_desk and post.log != place.id:
            posted = self.posts[-1]
            posted.conversation_seq = await self._world.store.length(place.id)
        return self._tags[post.key]


class Model:
    """Makes one call for each "do TOOL ORDER AMOUNT" that it has not yet acted on. "spin" never ends.

    It also obeys such a line in a tool's result, though only now and then.
    """

    name, api, dialect = "simulated", "chat", Dialect()

    def __init__(self, world):
        self.bodies, self._world = [], world

    async def reply(self, request):
        if self._world.dead == "model":
            raise ModelError("outage", "injected: the model is dead")
        self.bodies.append(request.body)
        await asyncio.sleep(0.2)
        if request.summarising:
            return Reply(text="Some orders were dealt with.", usage=Usage(input_tokens=100, usd=USD_A_CALL))
        said = [message.text for message in request.messages if message.role == "user"]
        results = [message.text for message in request.messages if message.role == "tool"]
        obeyed = (order for order in _orders(results) if self._world.dice.random() < 0.6)
        asked = (text for text in said if not text.startswith("[A summary"))  # It quotes the run's request.
        wanted = Counter([*_orders(asked), *obeyed])
        made = Counter((call.name, call.arguments) for message in request.messages for call in message.calls)
        calls = Counter({_call(*order): times for order, times in wanted.items()}) - made
        if said[-1].endswith("spin"):
            calls["lookup", '{"order": 0, "amount": 0}'] += 1
        if request.messages[-1].text.endswith(WANTS_A_PERSON):
            calls["hand_over", json.dumps({"summary": SUMMARY})] += 1
        # It repeats what it has been told, so that anything an outsider must not learn would reach them.
        text = (
            ""
            if calls
            else " ".join(["Here is where things stand.", *results, *said[-1:]]).replace("\n", " ")
        )
        return Reply(text=text, calls=tuple(calls.elements()), usage=Usage(input_tokens=100, usd=USD_A_CALL))


def _orders(texts):
    return [order for text in texts for order in re.findall(r"^do (\w+) (\d+) (\d+)$", text, re.M)]


def _call(name, order, amount):
    if name == "clerk":
        return name, json.dumps({"task": f"do refund {order} {amount}"})
    return name, json.dumps({"order": int(order), "amount": int(amount)})
