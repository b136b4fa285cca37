"""Build a model request from a thread, and rebuild a past request from the log."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Self

from sayso.agent import Agent
from sayso.core.calls.rules import WITHDRAW_TOOL
from sayso.core.context.messages import Message, Setup, ToolSpec
from sayso.core.context.transcript import Rewrite, Transcript, as_read, entries, images
from sayso.core.events import Excerpt, ModelStarted
from sayso.core.reduce import fold
from sayso.core.text import clip, digest
from sayso.core.thread import Thread
from sayso.decoding import read_settings
from sayso.models.formats import encode
from sayso.models.protocol import ModelClient, Request
from sayso.prompts.library import Prompts
from sayso.store import files
from sayso.store.catalogue import SETUPS
from sayso.store.protocol import Store


class RequestBuilder:
    """Builds model requests from one `Setup`: the model, the system prompt, the tools and the templates."""

    def __init__(self, setup: Setup, rewrite: Rewrite | None = None) -> None:
        self._setup = setup
        self._stored = False
        self.digest = digest(setup.model_dump_json())
        style = rewrite if rewrite and setup.transcript == "custom" else setup.transcript
        self._render = Prompts(setup.templates)
        self.transcript = Transcript(self._render, style=style, result_chars=setup.result_chars)

    @classmethod
    def of(cls, agent: Agent, model: ModelClient, tools: Sequence[ToolSpec], *, result_chars: int) -> Self:
        """Render an agent's prompt and tools into a setup."""
        templates = agent.templates
        render = Prompts(templates)
        prompt = read_settings(agent.prompt) if isinstance(agent.prompt, Path) else agent.prompt
        xml = agent.transcript == "xml"
        output = agent.output and agent.output.model_json_schema()
        withdrawal = ToolSpec(
            name=WITHDRAW_TOOL,
            description=render(WITHDRAW_TOOL),
            parameters={"type": "object", "properties": {"call_id": {"type": "string"}}},
        )
        setup = Setup(
            model=model.name,
            api=model.api,
            dialect=model.dialect,
            system=render(
                "system", name=agent.name, prompt=prompt.strip(), xml=xml, memory=agent.memory, output=output
            ),
            tools=(*tools, withdrawal),
            transcript="custom" if callable(agent.transcript) else agent.transcript,
            templates=templates,
            result_chars=result_chars,
        )
        return cls(setup, agent.transcript if callable(agent.transcript) else None)

    async def save_setup(self, store: Store) -> None:
        """Store the setup under its digest, once, so that its requests can be rebuilt."""
        if not self._stored:
            await SETUPS.at(self.digest).put(store, self._setup)
            self._stored = True

    def request(
        self, thread: Thread, image_urls: Mapping[str, str], summarising: Excerpt | None = None
    ) -> Request:
        """Build the request for a thread's next reply, or for a summary of part of its history."""
        if summarising is None:
            setup, messages = self._setup, self.transcript(thread, image_urls)
        else:
            system = self._render("summarise", words=min(summarising.chars // 100, 600))
            setup = self._setup.model_copy(update={"system": system, "tools": ()})
            told = "\n".join(map(self.transcript.as_event, thread.context.history[: summarising.entries]))
            messages = [Message(role="user", text=clip(told, summarising.chars))]
        return Request(
            setup=setup, messages=messages, body=encode(setup, messages), summarising=bool(summarising)
        )


async def rebuild(store: Store, thread_id: str, step: int, rewrite: Rewrite | None = None) -> bytes:
    """Return the exact body of a thread's `step`th model request, counted from 1."""
    events = await store.read(thread_id)
    starts = [event for event in events if isinstance(event, ModelStarted)]
    if not 1 <= step <= len(starts):
        raise LookupError(f"There is no step {step}: this thread has made {len(starts)} model calls.")
    started = starts[step - 1]
    setup = await SETUPS.at(started.setup).get(store)
    if setup is None:
        raise LookupError(f"The prompt and tools of step {step} are not in this store.")
    thread, urls = fold(thread_id, events[: started.seen], prunes=True), dict[str, str]()
    thread = as_read(thread, started.now) if started.now else thread
    await files.load_images(store, thread.place.id, images(entries(thread)), urls)
    body = RequestBuilder(setup, rewrite).request(thread, urls, started.summarising).body
    if digest(body) != started.body:
        remedy = "pass the app that has that function" if setup.transcript == "custom" else "use that release"
        raise LookupError(f"Step {step} was built by other transcript code: {remedy}.")
    return body
