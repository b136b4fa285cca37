"""The A2A SDK's own server on loopback, with an agent that does what the test tells it to."""

import asyncio
import json
import socket
import threading
from collections import defaultdict

import uvicorn
from a2a import types
from a2a.helpers.proto_helpers import new_task_from_user_message, new_text_message
from a2a.server.agent_execution import AgentExecutor
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes, create_rest_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from a2a.utils.errors import TaskNotCancelableError
from starlette.applications import Starlette
from starlette.requests import Request

TOKEN = "tok/en-0123456789abcdef"
HEADERS = {"Authorization": f"Bearer {TOKEN}"}


class Store(InMemoryTaskStore):
    def __init__(self, changed):
        super().__init__()
        self.states, self.forgotten, self._changed = {}, False, changed

    async def save(self, task, context):
        await super().save(task, context)
        with self._changed:
            self.states[task.id] = types.TaskState.Name(task.status.state).removeprefix("TASK_STATE_").lower()
            self._changed.notify_all()

    async def get(self, task_id, context):
        return None if self.forgotten else await super().get(task_id, context)


class Handler(DefaultRequestHandler):
    can_cancel = True

    async def on_cancel_task(self, params, context):
        if not self.can_cancel:
            raise TaskNotCancelableError
        return await super().on_cancel_task(params, context)


class Remote(AgentExecutor):
    """It runs in a thread of its own. A task that begins with "say" is answered by a plain message."""

    def __init__(self, *, binding="JSONRPC", version="1.0", description="Finds things out.", address=None):
        self._socket = socket.create_server(("127.0.0.1", 0), backlog=200)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.messages, self.requests, self.headers = [], [], []
        self.intercept = None
        """An async function of the method and of what serves it, which may return a response."""
        self._changed, self._orders = threading.Condition(), defaultdict(asyncio.Queue)
        self.store = Store(self._changed)
        where = address or self.url + ("/rpc" if binding == "JSONRPC" else "")
        card = types.AgentCard(
            name="Research",
            version="1",
            capabilities=types.AgentCapabilities(streaming=True),
            default_input_modes=["text/plain"],
            default_output_modes=["text/plain"],
            description=description,
            skills=[types.AgentSkill(id="s", name="Search", description="Searches papers.", tags=["search"])],
            supported_interfaces=[
                types.AgentInterface(url=where, protocol_binding=binding, protocol_version=version)
            ],
        )
        self.handler = Handler(self, self.store, card)
        rpc = create_jsonrpc_routes(self.handler, "/rpc", enable_v0_3_compat=version != "1.0")
        self._app = Starlette(
            routes=[*create_agent_card_routes(card), *rpc, *create_rest_routes(self.handler)]
        )

    def __enter__(self):
        config = uvicorn.Config(self._serve, log_config=None, lifespan="off", interface="asgi3", ws="none")
        self._server, self._runner = (
            uvicorn.Server(config),
            asyncio.Runner(loop_factory=asyncio.new_event_loop),
        )
        self._loop = self._runner.get_loop()

        def run():
            with self._runner:
                self._runner.run(self._server.serve([self._socket]))

        self._thread = threading.Thread(target=run, daemon=True)
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self._server.should_exit = self._server.force_exit = True

    async def _serve(self, scope, receive, send):
        request = Request(scope, receive)
        body = await request.body()
        method = json.loads(body)["method"] if scope["path"] == "/rpc" else "card"
        self.requests.append(method)
        self.headers.append(dict(request.headers))
        sent = []

        async def replay():
            return {"type": "http.request", "body": body}

        async def keep(message):
            sent.append(message)

        async def serve():
            await self._app(scope, replay, keep)

        if self.intercept and (response := await self.intercept(method, serve)):
            return await response(scope, replay, send)
        if not sent:
            await serve()
        for message in sent:
            await send(message)
        return None

    def fail(self, method, response, *, after_serving=False):
        """Answer one method, or with "*" all, in the server's place."""

        async def intercept(called, serve):
            if method in (called, "*") and after_serving:
                await serve()
            return response if method in (called, "*") else None

        self.intercept = intercept

    async def execute(self, context, queue):
        self.messages.append(context.message)
        if (text := context.get_user_input()).startswith("say"):
            await queue.enqueue_event(new_text_message(text[4:], context_id=context.context_id))
            return
        if context.current_task is None:
            await queue.enqueue_event(new_task_from_user_message(context.message))
        updater = TaskUpdater(queue, context.task_id, context.context_id)
        if text == "silently":  # It works on, and leaves the state as it is.
            await updater.add_artifact([types.Part(text="Notes.")])
        else:
            await updater.start_work()
        while True:
            order, text, parts = await self._orders[context.task_id].get()
            if parts:
                await updater.add_artifact(list(parts))
            await getattr(updater, order)(
                updater.new_agent_message([types.Part(text=text)]) if text else None
            )
            if order not in ("requires_auth", "start_work"):
                return

    async def cancel(self, context, queue):
        await TaskUpdater(queue, context.task_id, context.context_id).cancel()

    def do(self, order, text="", *parts, task=None):
        """Call a method of `TaskUpdater` on a task, by default the latest, and wait until it is stored."""
        task, states = task or self.messages[-1].task_id, self.store.states
        with self._changed:
            assert self._changed.wait_for(lambda: states.get(task) in ("working", "auth_required"), 20)
            before = states[task]
            self._loop.call_soon_threadsafe(lambda: self._orders[task].put_nowait((order, text, parts)))
            assert self._changed.wait_for(lambda: states[task] != before, 20)

    @property
    def texts(self):
        return [message.parts[0].text for message in self.messages]

    @property
    def states(self):
        return list(self.store.states.values())
