"""The worker's environment: the user's own, with every way to a real workspace, mailbox or Redis closed."""

import os
import random
import socket
from contextlib import suppress
from pathlib import Path

from sayso.adapters.app.settings import Settings, read_dotenv
from sayso.adapters.sandbox.post_office import PostOffice
from sayso.adapters.sandbox.slack.stand_in import SlackStandIn
from sayso.errors import SetupError

DOTENV = Path(".env")
_WITHHELD = (
    "SLACK_",
    "EMAIL_",
    "SMTP_",
    "IMAP_",
    "REDIS_",
    "DYNO",
    "SAYSO_ENCRYPTION_KEY",
    "SAYSO_PUBLIC_URL",
    "SAYSO_REQUEST_EVENTS_",
    "SAYSO_ARCHIVE",
    "SAYSO_RETENTION",
)
_KEPT = ("EMAIL_MEMBERS", "EMAIL_DRAFT_APPROVERS", "EMAIL_DRAFT_POST_TO", "EMAIL_SENDS_PER_HOUR")
"""These say how the bot behaves, and lead nowhere."""
_PORTS = range(20_000, 30_000)
"""Below those that the system hands out, so that one stays free while the worker starts."""


def configured() -> dict[str, str]:
    """`.env` is never loaded into this process, where its old values would outlive an edit."""
    return {**read_dotenv(DOTENV), **os.environ}


def free_port() -> int:
    """The same one each time while it is free, so that a `ctx.callback_url` outlives the worker."""
    for port in random.Random(os.getpid()).sample(_PORTS, 100):
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return port
    raise SetupError("The worker can find no free port on 127.0.0.1: close some programs.")


def for_worker(slack: SlackStandIn, post: PostOffice, data: Path, port: int) -> dict[str, str]:
    given = configured()
    names = [*given, *(field.alias or "" for field in Settings.model_fields.values())]
    # Empty rather than absent: that counts as unset, and reading `.env` again cannot fill it in.
    withheld = {name: "" for name in names if name.startswith(_WITHHELD) and name not in _KEPT}
    return {
        **given,
        **withheld,
        **post.settings,
        "SLACK_API_URL": slack.api_url,
        "SLACK_BOT_TOKEN": slack.bot_token,
        "SLACK_APP_TOKEN": slack.app_token,
        "SAYSO_DATA": str(data),
        "HOST": "127.0.0.1",
        "PORT": str(port),
        "PYTHONUNBUFFERED": "1",
    }
