"""Post a card, wait for a click, redraw it, stream under it and upload a file."""

from collections.abc import Awaitable
from contextlib import AsyncExitStack

from sayso.adapters.app.channels import slack
from sayso.adapters.app.settings import Settings
from sayso.adapters.cli.doctor.findings import Finding, Findings, failed, ok, skipped, warning
from sayso.adapters.cli.doctor.live.probe import Probe, open_probe
from sayso.adapters.slack import files
from sayso.adapters.slack.api import NAME, TIMEOUT_SECONDS, SlackApi, connect
from sayso.adapters.slack.workspace import Workspace
from sayso.channels.protocol import ChannelError
from sayso.core.events import HumanResponse
from sayso.core.people import Place
from sayso.errors import SetupError
from sayso.store.protocol import StoreUnavailable

_INTERACTIVITY = "Turn on Interactivity in the app's settings"


async def check(channel: str, settings: Settings, *, seconds: float) -> Findings:
    settings.require_slack(listening=True)
    async with AsyncExitStack() as stack:
        api = await stack.enter_async_context(connect(settings))
        probe = await stack.enter_async_context(
            open_probe(settings, by="Anyone here", seconds=seconds, refusal=StoreUnavailable)
        )
        if settings.slack_app_token and not probe.beside_a_bot:
            await _require_no_other_socket(api, settings.slack_app_token)
        over_http = bool(settings.slack_signing_secret)
        await stack.enter_async_context(probe.connected(slack, settings, on_port=over_http))
        yield probe.way_in
        channel_id, ts = (await probe.send(Place(adapter=NAME, channel=channel))).split(":")
        under = Place(adapter=NAME, channel=channel_id, thread=ts)
        yield ok(f"A card is posted in {channel}. Click Approve on it within {seconds:g} s.")

        click = await probe.answer()
        if isinstance(click, HumanResponse):
            person = (await probe.runtime.directory(NAME, probe.thread).identify(click, ())).person
            if person.is_member:
                yield ok(f"{person.label} clicked, and counts as a member.")
            else:
                yield warning(
                    f"{person.label} clicked, and counts as an outsider. "
                    "If they are in a sister workspace, add its id to SLACK_MEMBER_TEAMS."
                )
            redraw = probe.redraw("Rejected" if click.decision == "reject" else "Approved", by=person.label)
        else:
            yield failed(f"No click came in {seconds:g} s. {_why_no_click(probe, settings)}")
            redraw = probe.redraw("Expired")
        yield await _step(redraw, "The card is redrawn.", "The card could not be redrawn.")

        if not settings.slack_streaming:
            yield skipped("Streaming is turned off by SLACK_STREAMING.")
        elif isinstance(click, HumanResponse):
            yield await _step(
                _stream(api, settings, under, reader=click.author.id),
                "A message is streamed under the card.",
                "Streaming failed, so answers would be posted whole.",
            )
        else:
            yield skipped("A stream needs a reader, so it is tried only after a click.")
        yield await _step(_upload(api, under), "A file is uploaded under the card.", "The upload failed.")


async def _require_no_other_socket(api: SlackApi, app_token: str) -> None:
    """Refuse to go on if the app has another socket, since Slack deals events out among them."""
    # This socket acknowledges nothing, so no event is lost to it.
    url = (await api.call("apps.connections.open", token=app_token))["url"]
    async with api.session.ws_connect(url, proxy=api.client.proxy) as socket:
        hello = await socket.receive_json(timeout=TIMEOUT_SECONDS)
    if hello.get("num_connections", 1) > 1:
        raise SetupError(
            "Another process has a socket to this app, and a second one would steal its events: "
            "give doctor that bot's REDIS_URL, SAYSO_DATABASE_URL or SAYSO_DATA. "
            "If it has just stopped, try again in a minute."
        )


def _why_no_click(probe: Probe, settings: Settings) -> str:
    if settings.slack_app_token:
        remedy = f"{_INTERACTIVITY}, and check that both tokens belong to the same app."
    else:
        remedy = (
            f"{_INTERACTIVITY}, point its Request URL at /slack/events on this server, "
            "and check SLACK_SIGNING_SECRET."
        )
    return f"If someone did click: {remedy}" + (" The bot's log may say more." if probe.beside_a_bot else "")


async def _step(action: Awaitable[None], success: str, failure: str) -> Finding:
    try:
        await action
    except ChannelError as error:
        return failed(f"{failure} {error}")
    return ok(success)


async def _stream(api: SlackApi, settings: Settings, place: Place, *, reader: str) -> None:
    first, rest = ([{"type": "markdown_text", "text": text}] for text in ("This message ", "was streamed."))
    started = await api.call(
        "chat.startStream",
        channel=place.channel,
        thread_ts=place.thread,
        chunks=first,
        recipient_user_id=reader,
        recipient_team_id=await Workspace(api, settings).team(reader),
    )
    try:
        await api.call("chat.appendStream", channel=place.channel, ts=started["ts"], chunks=rest)
    finally:
        await api.call("chat.stopStream", channel=place.channel, ts=started["ts"])


async def _upload(api: SlackApi, place: Place) -> None:
    name = "live-check.txt"
    await files.share(api, await files.transfer(api, name, b"Uploads work.\n"), name, place)
