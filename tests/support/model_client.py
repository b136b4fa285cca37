"""The least of a runtime: it keeps a transcript, gives calls their ids, and asks an Endpoint."""

from sayso.core.context.messages import Message, Replay, Setup, ToolCall, ToolSpec
from sayso.models.endpoint import DEFAULT_MODEL, Endpoint
from sayso.models.formats import encode
from sayso.models.protocol import Request

LOOKUP = ToolSpec(
    name="lookup_order",
    description="Find an order by its id.",
    parameters={"type": "object", "properties": {"order_id": {"type": "string"}}, "required": ["order_id"]},
)


class Transcript:
    def __init__(self, model, tools=(LOOKUP,)):
        self.model = model
        self.system, self.tools = "You help with orders.", tools
        self.messages = []
        self.shown = []
        """The pieces of the last reply that were streamed."""

    @property
    def setup(self):
        model = self.model
        return Setup(
            model=model.name, api=model.api, dialect=model.dialect, system=self.system, tools=self.tools
        )

    async def say(self, text):
        self.messages.append(Message(role="user", text=text))
        return await self.send()

    async def answer(self, result):
        """Give every call of the last turn this result."""
        self.messages += [
            Message(role="tool", text=result, call_id=call.id) for call in self.messages[-1].calls
        ]
        return await self.send()

    async def send(self):
        messages = tuple(self.messages)
        setup, self.shown = self.setup, []
        self.request = Request(
            setup=setup, messages=messages, body=encode(setup, messages), on_text=self.shown.append
        )
        reply = await self.model.reply(self.request)
        calls = tuple(
            ToolCall(id=f"c{len(messages):04}n{number:03}", name=name, arguments=arguments)
            for number, (name, arguments) in enumerate(reply.calls)
        )
        stored = reply.replay and Replay.model_validate_json(reply.replay.model_dump_json())
        self.messages.append(Message(role="assistant", text=reply.text, calls=calls, replay=stored))
        return reply


class Conversation(Transcript):
    def __init__(self, server, api, model=DEFAULT_MODEL, **overrides):
        settings = {"api_key": server.api_key, "base_url": server.url} | overrides
        super().__init__(Endpoint(name=model, api=api, **settings))

    async def __aenter__(self):
        return self

    async def __aexit__(self, *exception):
        await self.model.close()
