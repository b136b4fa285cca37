"""Draw a page inside the layout that all pages share. Each section adds its own filters to `templates`."""

from types import CodeType

from aiohttp import web
from jinja2.bccache import Bucket, BytecodeCache

from sayso.adapters.http.console.templates import html, templates
from sayso.adapters.http.console.urls import ROOT, url_of
from sayso.adapters.http.console.visitors import visitor_of, voter_of
from sayso.channels.drafts import draft_as_html
from sayso.core import labels
from sayso.core.events import UnreadableEvent
from sayso.core.snapshot import Snapshot
from sayso.records import listing
from sayso.runtime import halting
from sayso.runtime.oauth.accounts import awaiting_operator
from sayso.runtime.runtime import Runtime
from sayso.store.damage import Damaged, MissingKey

PAGE_SIZE = 25


def explain_unreadable(error: UnreadableEvent) -> str:
    if isinstance(error, Damaged | MissingKey):
        return str(error)
    return "A newer release of Sayso has written to it: upgrade to read it."


def _cause(error: UnreadableEvent) -> str:
    return {Damaged: "damaged", MissingKey: "key missing"}.get(type(error), "newer release")


class _Compiled(BytecodeCache):
    """Compiles a template once for all the frames in a process, each of which has its own globals."""

    def __init__(self) -> None:
        self._code: dict[tuple[str, str], CodeType | None] = {}

    def load_bytecode(self, bucket: Bucket) -> None:
        bucket.code = self._code.get((bucket.key, bucket.checksum))

    def dump_bytecode(self, bucket: Bucket) -> None:
        self._code[bucket.key, bucket.checksum] = bucket.code


_COMPILED = _Compiled()


class Frame:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self.templates = templates()
        self.templates.bytecode_cache = _COMPILED
        self.templates.globals |= {"ROOT": ROOT, "app": runtime.bot.agent.name}
        self.templates.filters |= {"url": url_of, "snapshot": Snapshot.of, "draft": draft_as_html}
        self.tools = sorted({name for agent in runtime.bot.agents.values() for name in agent.tool_names})
        self.templates.globals["tools"] = self.tools
        self.templates.filters |= {"cause": _cause, "explained": explain_unreadable}

    async def page(self, request: web.Request, page: str, **values: object) -> web.Response:
        store, visitor = self._runtime.store, visitor_of(request)
        sees_all = visitor.has("auditor")
        frame = {
            "page": page,
            "visitor": visitor,
            "voter": await voter_of(self._runtime, request),
            "waiting": await store.count_labelled(labels.OPEN) if sees_all else 0,
            "counts": await listing.count_by_status(store) if sees_all else {},
            "connect": await self._links_to_connect() if visitor.has("operator") else {},
            "halt": await halting.current(self._runtime),
        }
        template = self.templates.get_template(f"{page}.jinja")
        return html(template.render(frame | values, now=self._runtime.now()))

    async def _links_to_connect(self) -> dict[str, str]:
        return await awaiting_operator(self._runtime.bot, self._runtime.store, self._runtime.public_url)

    def problem(self, status: int, problem: str, *, back: str = ROOT) -> web.Response:
        page = self.templates.get_template("problem.jinja").render(problem=problem, back=back)
        return html(page, status=status)
