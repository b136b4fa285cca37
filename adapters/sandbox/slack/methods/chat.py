"""The methods that write in a conversation: `chat.*`, streams, and an agent's statuses and prompts."""

import re
from copy import deepcopy
from dataclasses import replace

from sayso.adapters.sandbox.slack import payloads
from sayso.adapters.sandbox.slack.block_kit import Chunks, Prompts
from sayso.adapters.sandbox.slack.blocks import MARKDOWN_LIMIT, accept_blocks, check, shown
from sayso.adapters.sandbox.slack.methods.request import Request
from sayso.adapters.sandbox.slack.unfurling import fetches
from sayso.adapters.sandbox.slack.wire import Json, Refusal, without_none
from sayso.adapters.sandbox.slack.workspace import Activity, Channel, Message, Stream

POST_TEXT_LIMIT = 40_000
UPDATE_BYTES_LIMIT = 4_000
# Neither is documented: both are what users report.
STREAM_SECONDS = 300
STREAM_BYTES_LIMIT = 11_000
STATUSES = ("processing", "active", "suspended", "closed")
TITLE_LIMIT = 200
ACTIVITY_SECONDS = 120
MAX_LOADING_MESSAGES = 10


def post_message(request: Request) -> Json:
    channel = _destination(request)
    message = _compose(request, channel)
    message.metadata, warning = _metadata_of(request)
    flags = (request.arguments.get(flag) for flag in ("unfurl_links", "unfurl_media"))
    publish(request, message, previews=any(flag not in (False, "0", "false") for flag in flags))
    posted = payloads.message_json(request.workspace, message)
    return {"channel": channel.id, "ts": message.ts, "message": posted, **warning}


def post_ephemeral(request: Request) -> Json:
    channel = _destination(request)
    message = _compose(request, channel)
    message.only_for = request.required("user")
    if message.only_for not in request.workspace.members(channel.id):
        raise Refusal("user_not_in_channel")
    channel.ephemerals.append(message)
    _unfurl(request, message)
    return {"message_ts": message.ts}


def update(request: Request) -> Json:
    message = _named_message(request, not_ours="cant_update_message")
    if message.streaming:
        raise Refusal("streaming_state_conflict")
    if len(request.text("text").encode()) > UPDATE_BYTES_LIMIT:
        raise Refusal("msg_too_long")
    text, blocks = _content(request)
    metadata, warning = _metadata_of(request)
    before = message.snapshot()
    message.text, message.blocks = text or message.text, blocks
    message.metadata = metadata or message.metadata
    message.edited_ts = request.workspace.next_ts()
    _unfurl(request, message)
    request.delivery.send_in_background(payloads.edited(request.workspace, before, message))
    edited = payloads.message_json(request.workspace, message)
    return {"channel": message.channel, "ts": message.ts, "text": message.text, "message": edited, **warning}


def delete(request: Request) -> Json:
    message = _named_message(request, not_ours="cant_delete_message")
    before = message.snapshot()
    request.workspace.channels[message.channel].remove(message)
    request.delivery.send_in_background(payloads.deleted(request.workspace, before))
    return {"channel": message.channel, "ts": message.ts}


def start_stream(request: Request) -> Json:
    workspace = request.workspace
    channel = writable(request.channel())
    if not request.text("thread_ts"):
        raise Refusal("thread_ts_required")
    if unknown := sorted(request.arguments.keys() & {"metadata", "blocks", "unfurl_links", "unfurl_media"}):
        raise Refusal("invalid_arguments", f"a stream does not start with {', '.join(unknown)}")
    stream = Stream(
        recipient=None if channel.kind == "im" else _recipient(request),
        as_plan=request.one_of("task_display_mode", ("timeline", "plan"), default="timeline") == "plan",
        expires=workspace.now() + STREAM_SECONDS,
    )
    message = new_message(request, channel)
    message.stream = stream
    _extend_stream(message, stream, _chunks(request))
    stream.opening = message.blocks
    publish(request, message)
    return {"channel": channel.id, "ts": message.ts}


def append_stream(request: Request) -> Json:
    message, stream = _open_stream(request)
    if not (chunks := _chunks(request)):
        raise Refusal("no_text")
    _extend_stream(message, stream, chunks)
    _unfurl(request, message)
    return {"channel": message.channel, "ts": message.ts}


def stop_stream(request: Request) -> Json:
    workspace = request.workspace
    message, stream = _open_stream(request)
    status = request.one_of("session_status", STATUSES, default="active")
    trailing = accept_blocks(request.structure("blocks", error="invalid_blocks_format") or [])
    metadata, warning = _metadata_of(request)
    before = message.snapshot()
    _extend_stream(message, stream, _chunks(request))
    message.blocks += trailing
    _unfurl(request, message)
    message.metadata, stream.state = metadata, "stopped"
    workspace.channels[message.channel].statuses[message.thread_ts or message.ts] = status
    request.delivery.send_in_background(payloads.edited(workspace, before, message))
    stopped = payloads.message_json(workspace, message)
    return {"channel": message.channel, "ts": message.ts, "message": stopped, **warning}


def set_session_status(request: Request) -> Json:
    if "assistant:write" not in request.workspace.scopes:
        raise Refusal("not_authorized")
    channel, root_ts = _thread(request)
    status = request.one_of("status", STATUSES)
    if len(request.text("title")) > TITLE_LIMIT:
        raise Refusal("invalid_arguments", f"title must have at most {TITLE_LIMIT} characters")
    channel.statuses[root_ts] = status
    return {"status": status}


def set_activity(request: Request) -> Json:
    channel, root_ts = _thread(request)
    if "status" not in request.arguments:
        raise Refusal("invalid_arguments", "missing required field: status")
    loading = request.arguments.get("loading_messages") or []
    if len(loading.split(",") if isinstance(loading, str) else loading) > MAX_LOADING_MESSAGES:
        raise Refusal("invalid_arguments", f"loading_messages takes at most {MAX_LOADING_MESSAGES}")
    channel.activities[root_ts] = Activity(request.text("status"), request.workspace.now() + ACTIVITY_SECONDS)
    return {}


def suggest_prompts(request: Request) -> Json:
    channel = writable(request.channel(request.required("channel_id")))
    if channel.kind != "im":
        raise Refusal("channel_not_found")
    if request.text("thread_ts"):
        _thread(request)
    prompts = request.structure("prompts", error="invalid_arguments")
    check(Prompts, {"prompts": prompts}, "invalid_arguments")
    channel.prompts = prompts
    return {}


def _unfurl(request: Request, message: Message, *, previews: bool = True) -> None:
    request.workspace.fetched.update(fetches(message, previews=previews))


def publish(request: Request, message: Message, *, previews: bool = True) -> None:
    _unfurl(request, message, previews=previews)
    channel = request.workspace.channels[message.channel]
    channel.messages.append(message)
    channel.activities.pop(message.thread_ts or message.ts, None)
    message.events = request.delivery.send_in_background(payloads.posted(request.workspace, message))


def _named_message(request: Request, *, not_ours: str) -> Message:
    message = _postable(request, request.channel()).find(request.required("ts"))
    if message is None or message.deleted:
        raise Refusal("message_not_found")
    if not message.from_bot:
        raise Refusal(not_ours)
    return message


def _destination(request: Request) -> Channel:
    """Find the channel that a post names by id, by name, or by the person to message directly."""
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


def new_message(request: Request, channel: Channel) -> Message:
    """Start an empty message from the app. As in Slack, it lands in the channel if its thread is missing."""
    return Message(
        channel=channel.id,
        ts=request.workspace.next_ts(),
        thread_ts=channel.root_of(request.text("thread_ts")),
        user=request.workspace.bot_user_id,
        from_bot=True,
        arguments=request.arguments,
    )


def _compose(request: Request, channel: Channel) -> Message:
    text, blocks = _content(request)
    return replace(new_message(request, channel), text=text[:POST_TEXT_LIMIT], blocks=blocks)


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


def _metadata_of(request: Request) -> tuple[Json | None, Json]:
    """Return the metadata to keep, and the warning that is all Slack says when it drops some."""
    match metadata := request.structure("metadata", error="invalid_metadata_format"):
        case None:
            return None, {}
        case {"event_type": str(name), "event_payload": dict()} if re.fullmatch(r"[A-Za-z0-9_-]+", name):
            return metadata, {}
        case _:
            return None, {"warning": "invalid_metadata_schema"}


def _recipient(request: Request) -> str:
    for name in ("recipient_user_id", "recipient_team_id"):
        if not request.text(name):
            raise Refusal(f"missing_{name}")
    user = request.user(request.text("recipient_user_id"))
    if user.team_id != request.text("recipient_team_id"):
        raise Refusal("user_not_found")
    return user.id


def _open_stream(request: Request) -> tuple[Message, Stream]:
    message = _named_message(request, not_ours="message_not_owned_by_app")
    if message.stream and message.stream.state == "halted":
        raise Refusal("stopped_by_user")
    if not message.stream or not message.streaming:
        raise Refusal("message_not_in_streaming_state")
    return message, message.stream


def _chunks(request: Request) -> list[Json]:
    chunks = request.structure("chunks", error="invalid_chunks") or []
    if markdown := request.text("markdown_text"):
        if chunks:
            raise Refusal("cannot_provide_both_markdown_text_and_chunks")
        chunks = [{"type": "markdown_text", "text": markdown}]
    check(Chunks, {"chunks": chunks}, "invalid_chunks")
    return list(chunks)


def _extend_stream(message: Message, stream: Stream, chunks: list[Json]) -> None:
    """Add all of the chunks, or refuse and add none."""
    blocks = deepcopy(message.blocks)
    for chunk in chunks:
        match chunk["type"]:
            case "markdown_text" if blocks and blocks[-1]["type"] == "markdown":
                blocks[-1]["text"] += chunk["text"]
            case "markdown_text":
                blocks.append({"type": "markdown", "text": chunk["text"]})
            case "task_update":
                _update_task(_plan(blocks)["tasks"] if stream.as_plan else blocks, chunk)
            case "plan_update" if stream.as_plan:
                _plan(blocks)["title"] = chunk["title"]
            case "blocks":
                blocks += accept_blocks(chunk["blocks"])
    if len(shown(blocks).encode()) > STREAM_BYTES_LIMIT:
        raise Refusal("msg_too_long")
    message.blocks = blocks
    message.text = "".join(block["text"] for block in blocks if block["type"] == "markdown")


def _plan(blocks: list[Json]) -> Json:
    if not any(block["type"] == "plan" for block in blocks):
        blocks.append({"type": "plan", "title": "Thinking", "tasks": []})
    return next(block for block in blocks if block["type"] == "plan")


def _update_task(cards: list[Json], chunk: Json) -> None:
    if not any(card.get("task_id") == chunk["id"] for card in cards):
        cards.append({"type": "task_card", "task_id": chunk["id"]})
    card = next(card for card in cards if card.get("task_id") == chunk["id"])
    card |= without_none(title=chunk["title"], status=chunk["status"], sources=chunk.get("sources"))
    card |= {part: payloads.rich_text(chunk[part]) for part in ("details", "output") if chunk.get(part)}


def _thread(request: Request) -> tuple[Channel, str]:
    """Return the channel and root of the thread that a call names. Unlike a post, it needs a real one."""
    channel = writable(request.channel(request.required("channel_id")))
    if not request.text("thread_ts"):
        raise Refusal("thread_ts_required")
    root_ts = channel.root_of(request.text("thread_ts"))
    if root_ts is None:
        raise Refusal("invalid_thread_ts")
    return channel, root_ts
