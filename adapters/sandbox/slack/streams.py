"""Streaming a message: `chat.startStream`, `chat.appendStream` and `chat.stopStream`."""

from copy import deepcopy

from sayso.adapters.sandbox.slack import agents, chat, payloads, reading
from sayso.adapters.sandbox.slack.agent_kit import Chunks
from sayso.adapters.sandbox.slack.blocks import accept_blocks, check
from sayso.adapters.sandbox.slack.messages import Message, Stream
from sayso.adapters.sandbox.slack.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal, present

# Neither is documented: both are what users report.
STREAM_SECONDS = 300
STREAM_BYTES_LIMIT = 11_000


def start(request: Request) -> Json:
    workspace = request.workspace
    channel = chat.writable(request.channel())
    if not request.text("thread_ts"):
        raise Refusal("thread_ts_required")
    if unknown := sorted(request.arguments.keys() & {"metadata", "blocks", "unfurl_links", "unfurl_media"}):
        raise Refusal("invalid_arguments", f"a stream does not start with {', '.join(unknown)}")
    stream = Stream(
        recipient=None if channel.kind == "im" else _recipient(request),
        as_plan=request.one_of("task_display_mode", ("timeline", "plan"), default="timeline") == "plan",
        expires=workspace.now() + STREAM_SECONDS,
    )
    message = Message(
        channel=channel.id,
        ts=workspace.next_ts(),
        thread_ts=channel.root_of(request.text("thread_ts")),  # As for a post, a missing root is no error.
        user=workspace.bot_user_id,
        from_bot=True,
        stream=stream,
        arguments=request.arguments,
    )
    _extend(message, stream, _chunks(request))
    stream.opening = message.blocks
    chat.publish(request, message)
    return {"channel": channel.id, "ts": message.ts}


def append(request: Request) -> Json:
    message, stream = _open(request)
    if not (chunks := _chunks(request)):
        raise Refusal("no_text")
    _extend(message, stream, chunks)
    return {"channel": message.channel, "ts": message.ts}


def stop(request: Request) -> Json:
    workspace = request.workspace
    message, stream = _open(request)
    status = request.one_of("session_status", agents.STATUSES, default="active")
    trailing = accept_blocks(request.structure("blocks", error="invalid_blocks_format") or [])
    metadata, warning = chat.metadata_of(request)
    before = message.snapshot()
    _extend(message, stream, _chunks(request))
    message.blocks += trailing
    message.metadata, stream.state = metadata, "stopped"
    workspace.channels[message.channel].statuses[message.thread_ts or message.ts] = status
    request.delivery.tell(payloads.edited(workspace, before, message))
    stopped = payloads.message_json(workspace, message)
    return {"channel": message.channel, "ts": message.ts, "message": stopped, **warning}


def _recipient(request: Request) -> str:
    for name in ("recipient_user_id", "recipient_team_id"):
        if not request.text(name):
            raise Refusal(f"missing_{name}")
    user = request.user(request.text("recipient_user_id"))
    if user.team_id != request.text("recipient_team_id"):
        raise Refusal("user_not_found")
    return user.id


def _open(request: Request) -> tuple[Message, Stream]:
    message = chat.named_message(request, not_ours="message_not_owned_by_app")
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


def _extend(message: Message, stream: Stream, chunks: list[Json]) -> None:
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
    if len(reading.shown(blocks).encode()) > STREAM_BYTES_LIMIT:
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
    card |= present(title=chunk["title"], status=chunk["status"], sources=chunk.get("sources"))
    card |= {part: payloads.rich_text(chunk[part]) for part in ("details", "output") if chunk.get(part)}
