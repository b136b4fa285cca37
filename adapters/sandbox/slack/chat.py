"""The `chat.*` methods."""

import re

from sayso.adapters.sandbox.slack import payloads
from sayso.adapters.sandbox.slack.blocks import MARKDOWN_LIMIT, accept_blocks
from sayso.adapters.sandbox.slack.messages import Message
from sayso.adapters.sandbox.slack.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal
from sayso.adapters.sandbox.slack.workspace import Channel

POST_TEXT_LIMIT = 40_000
UPDATE_BYTES_LIMIT = 4_000


def post_message(request: Request) -> Json:
    channel = _destination(request)
    message = _compose(request, channel)
    message.metadata, warning = metadata_of(request)
    publish(request, message)
    posted = payloads.message_json(request.workspace, message)
    return {"channel": channel.id, "ts": message.ts, "message": posted, **warning}


def post_ephemeral(request: Request) -> Json:
    channel = _destination(request)
    message = _compose(request, channel)
    message.only_for = request.required("user")
    if message.only_for not in request.workspace.members(channel.id):
        raise Refusal("user_not_in_channel")
    channel.ephemerals.append(message)
    return {"message_ts": message.ts}


def update(request: Request) -> Json:
    message = named_message(request, not_ours="cant_update_message")
    if message.streaming:
        raise Refusal("streaming_state_conflict")
    if len(request.text("text").encode()) > UPDATE_BYTES_LIMIT:
        raise Refusal("msg_too_long")
    text, blocks = _content(request)
    metadata, warning = metadata_of(request)
    before = message.snapshot()
    message.text, message.blocks = text or message.text, blocks
    message.metadata = metadata or message.metadata
    message.edited_ts = request.workspace.next_ts()
    request.delivery.tell(payloads.edited(request.workspace, before, message))
    edited = payloads.message_json(request.workspace, message)
    return {"channel": message.channel, "ts": message.ts, "text": message.text, "message": edited, **warning}


def delete(request: Request) -> Json:
    message = named_message(request, not_ours="cant_delete_message")
    before = message.snapshot()
    request.workspace.channels[message.channel].remove(message)
    request.delivery.tell(payloads.deleted(request.workspace, before))
    return {"channel": message.channel, "ts": message.ts}


def publish(request: Request, message: Message) -> None:
    channel = request.workspace.channels[message.channel]
    channel.messages.append(message)
    channel.activities.pop(message.thread_ts or message.ts, None)
    message.events = request.delivery.tell(payloads.posted(request.workspace, message))


def named_message(request: Request, *, not_ours: str) -> Message:
    message = _postable(request, request.channel()).find(request.required("ts"))
    if message is None or message.deleted:
        raise Refusal("message_not_found")
    if not message.from_bot:
        raise Refusal(not_ours)
    return message


def _destination(request: Request) -> Channel:
    """A post names its channel by id, by name, or by the person to message directly."""
    workspace, target = request.workspace, request.required("channel")
    if target in workspace.users:
        return workspace.channels[workspace.dm(target)]
    if target not in workspace.channels:
        name, channels = target.removeprefix("#"), workspace.channels.values()
        target = next((c.id for c in channels if c.name == name and c.kind in ("channel", "group")), target)
    return _postable(request, request.channel(target))


def _postable(request: Request, channel: Channel) -> Channel:
    return writable(channel, need_not_join="chat:write.public" in request.workspace.scopes)


def writable(channel: Channel, *, need_not_join: bool = False) -> Channel:
    if channel.archived:
        raise Refusal("is_archived")
    if not (channel.joined or need_not_join):
        raise Refusal("not_in_channel")
    return channel


def _compose(request: Request, channel: Channel) -> Message:
    text, blocks = _content(request)
    return Message(
        channel=channel.id,
        ts=request.workspace.next_ts(),
        # Slack does not refuse a thread that it cannot find: the post lands in the channel.
        thread_ts=channel.root_of(request.text("thread_ts")),
        user=request.workspace.bot_user_id,
        from_bot=True,
        text=text[:POST_TEXT_LIMIT],
        blocks=blocks,
        arguments=request.arguments,
    )


def _content(request: Request) -> tuple[str, list[Json]]:
    text, markdown = request.text("text"), request.text("markdown_text")
    blocks = request.structure("blocks", error="invalid_blocks_format")
    if markdown:
        if text or blocks:
            raise Refusal("markdown_text_conflict")
        if len(markdown) > MARKDOWN_LIMIT:
            raise Refusal("msg_too_long")
        text, blocks = markdown, [{"type": "markdown", "text": markdown}]
    accepted = [] if blocks is None else accept_blocks(blocks)
    if not text and not accepted:
        raise Refusal("no_text")
    return text, accepted


def metadata_of(request: Request) -> tuple[Json | None, Json]:
    """The metadata to keep, and the warning that is all Slack says when it drops some."""
    match metadata := request.structure("metadata", error="invalid_metadata_format"):
        case None:
            return None, {}
        case {"event_type": str(name), "event_payload": dict()} if re.fullmatch(r"[A-Za-z0-9_-]+", name):
            return metadata, {}
        case _:
            return None, {"warning": "invalid_metadata_schema"}
