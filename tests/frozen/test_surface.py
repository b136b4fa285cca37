"""What programs may rely on. A line in surface.txt is a promise: add lines, and never take one back."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

from typer.main import get_command

from sayso import Agent, Bot, Form, Stream, Webhook
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.main import app
from sayso.adapters.sandbox import SlackStandIn
from sayso.adapters.sandbox.twilio import TwilioStandIn
from sayso.prompts.library import shipped
from sayso.testing.harness import OpenRequest
from sayso.testing.poison import PoisonReport
from tests.support.live import live
from tests.support.model_server import ModelServer

PINNED = Path(__file__).with_name("surface.txt")
MODULES = ("sayso", "sayso.client", "sayso.testing", "sayso.adapters.sandbox")
ONLY_CONSTRUCTED = {
    "A2A",
    "MCP",
    "Agent",
    "Approval",
    "Bot",
    "Budget",
    "Caller",
    "Hooks",
    "Knowledge",
    "Message",
    "Model",
    "Person",
    "Pipeline",
    "Schedule",
    "Tool",
    "Webhook",
}
"""Their other attributes are for Sayso's own use."""
INTERNAL = re.compile(
    r"SlackStandIn\.(activity|announce|changed|deadline|members|next_ts|now|post|too_soon|touch)\b"
    r"|\.(Form|FormField|Inbox|StandIn|Stream|Tool)\(|Message\(replay"
)


def parameters(name, function):
    yield name
    try:
        declared = inspect.signature(function).parameters.values()
    except ValueError:  # An exception with no constructor of its own.
        return
    for index, each in enumerate(p for p in declared if p.name != "self" and not p.name.startswith("_")):
        place = "" if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) else f" at {index}"
        yield f"{name}({each.name}{'' if each.default is each.empty else '='}){place}"


def members(name, kind):
    own = (base for base in kind.__mro__ if base.__module__.startswith("sayso"))
    for member, value in {k: v for base in own for k, v in vars(base).items() if k[0] != "_"}.items():
        if inspect.isfunction(value):
            yield from parameters(f"{name}.{member}", value)
        elif isinstance(value, property):
            yield f"{name}.{member}"


def names():
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            value, full = getattr(module, name), f"{module.__name__}.{name}"
            yield from parameters(full, value)
            if inspect.isclass(value) and name not in ONLY_CONSTRUCTED:
                yield from members(full, value)
    # Programs are given these, and never make one.
    given = {"testing.Harness.request": OpenRequest, "testing.poison_drill()": PoisonReport}
    for prefix, kind in {**given, "Form": Form, "Stream": Stream}.items():
        yield from (
            f"sayso.{prefix}.{f.name}" for f in dataclasses.fields(kind) if not f.name.startswith("_")
        )


def commands(words, command):
    yield words
    for parameter in command.params:
        yield from (f"{words} {flag if flag[0] == '-' else flag.upper()}" for flag in parameter.opts)
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(f"{words} {name}", inner)


async def routes(folder):
    bot = Bot(Agent("a"), webhooks=[Webhook("any", secret="a-secret-of-some-length", prompt="Look.")])
    environment = {
        "SAYSO_API_TOKEN": "the-programs-own-token",
        "SAYSO_ADMIN_TOKEN": "the-operators-own-token",
        "EMAIL_ADDRESS": "bot@example.com",
        "SMTP_URL": "smtp://127.0.0.1:1",
        "EMAIL_INBOUND_TOKEN": "the-providers-own-token",
    }
    twilio = TwilioStandIn()
    async with (
        twilio.listening(),
        SlackStandIn() as slack,
        ModelServer() as model,
        live(bot, slack, model, folder, **environment, **twilio.settings) as running,
    ):
        served = {(route.method, route.resource.canonical) for route in running.http.app.router.routes()}
    # The console's inner pages are for people.
    return [f"{method} {path}" for method, path in served if method != "HEAD" and "/console/" not in path]


async def test_the_public_surface_is_as_pinned(tmp_path):
    found = {
        *(f"name {line}" for line in names() if not INTERNAL.search(line)),
        *(f"command {line}" for line in commands("sayso", get_command(app))),
        *(f"setting {field.validation_alias}" for field in Settings.model_fields.values()),
        *(f"route {line}" for line in await routes(tmp_path)),
        *(f"prompt {name}.jinja" for name in shipped()),
    }
    pinned = set(PINNED.read_text().splitlines())
    found |= pinned & {line.replace("=)", ")") for line in found}  # An argument may become optional.
    (tmp_path / PINNED.name).write_text("".join(f"{line}\n" for line in sorted(found)))
    assert sorted(pinned - found) == [], "Programs rely on these."
    assert sorted(found - pinned) == [], f"If these are public for good, copy {tmp_path / PINNED.name} here."
