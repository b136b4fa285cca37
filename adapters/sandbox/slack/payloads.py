"""The JSON that Slack sends an app about messages, clicks and modals."""

import time
import uuid
from urllib.parse import quote

from sayso.adapters.sandbox.slack.wire import Json, new_id, without_none
from sayso.adapters.sandbox.slack.workspace import APP_ID, Channel, File, Message, View, Workspace

_PREVIEW_CHARS = 200
"""An event has only the start of a transcript. Slack does not say how much."""


def message_json(workspace: Workspace, message: Message) -> Json:
    channel = workspace.channels[message.channel]
    author = workspace.users.get(message.user)
    team = author.team_id if author else workspace.team_id
    body = without_none(
        type="message",
        user=message.user or None,
        ts=message.ts,
        text=message.text,
        team=team,
        blocks=message.blocks or None,
        metadata=message.metadata,
        thread_ts=message.thread_ts,
        subtype="tombstone" if message.deleted else "file_share" if message.files else None,
        files=[_shared_file(workspace, file) for file in message.files] or None,
        attachments=[*([_pasted(message.table)] if message.table else []), *message.attachments] or None,
    )
    if message.app:
        body |= message.app
    elif author and author.bot_id:
        body |= {"bot_id": author.bot_id, "app_id": APP_ID if message.from_bot else f"A{author.id}"}
    else:
        body["client_msg_id"] = str(uuid.uuid5(uuid.NAMESPACE_OID, message.channel + message.ts))
    if channel.shared or team != workspace.team_id:
        body |= {"user_team": team, "source_team": team}
    if message.edited_ts:
        body["edited"] = {"user": message.user, "ts": message.edited_ts}
    if message.thread_ts and (root := channel.find(message.thread_ts)):
        body["parent_user_id"] = root.user
    elif replies := channel.thread(message.ts)[1:]:
        body |= {"thread_ts": message.ts, "reply_count": len(replies), "latest_reply": replies[-1].ts}
    return body


def file_json(workspace: Workspace, file: File) -> Json:
    url = f"{workspace.origin}/files-pri/{file.id}"
    return {
        "id": file.id,
        "name": file.name,
        "title": file.title,
        "mimetype": file.mimetype,
        "filetype": file.name.rpartition(".")[2].lower(),
        "size": len(file.content),
        "mode": "hosted",
        "is_external": False,
        "file_access": "visible",
        "url_private": f"{url}/{quote(file.name, safe='')}",
        "url_private_download": f"{url}/download/{quote(file.name, safe='')}",
        **({} if file.transcript is None else _clip(file.transcript)),
    }


def _clip(transcript: str) -> Json:
    preview = {"content": transcript[:_PREVIEW_CHARS], "has_more": len(transcript) > _PREVIEW_CHARS}
    return {"subtype": "slack_audio", "transcription": {"status": "complete", "preview": preview}}


def forwarded(workspace: Workspace, message: Message) -> Json:
    """Return the attachment by which another message forwards this one."""
    author = workspace.users.get(message.user)
    name = author.name if author else message.app.get("username")
    original = {"channel": message.channel, "ts": message.ts, "message": {"blocks": message.blocks}}
    return without_none(
        is_share=True,
        is_msg_unfurl=True,
        author_name=name,
        author_id=message.user or None,
        channel_id=message.channel,
        ts=message.ts,
        from_url=f"https://sandbox.example/archives/{message.channel}/p{message.ts.replace('.', '')}",
        text=message.text,
        fallback=f"{name}: {message.text}",
        message_blocks=[original] if message.blocks else None,
        files=[_shared_file(workspace, file) for file in message.files] or None,
    )


def _shared_file(workspace: Workspace, file: File) -> Json:
    if file.id_only:
        return {"id": file.id, "mode": "file_access", "file_access": "check_file_info"}
    return file_json(workspace, file)


def _pasted(table: list[list[str]]) -> Json:
    """Encode a pasted table. As in Slack, a formatted cell is rich text, and any other is raw text."""
    heading = [rich_text(cell or " ") for cell in table[0]]
    rows = [[{"type": "raw_text", "text": cell} for cell in row] for row in table[1:]]
    return {
        "id": 1,
        "fallback": "[no preview available]",
        "blocks": [{"type": "table", "rows": [heading, *rows]}],
    }


def rich_text(text: str) -> Json:
    section = {"type": "rich_text_section", "elements": [{"type": "text", "text": text}]}
    return {"type": "rich_text", "elements": [section]}


def posted(workspace: Workspace, message: Message) -> list[Json]:
    """Return the envelopes for a new message. A mention outside a DM makes two."""
    channel = workspace.channels[message.channel]
    event = message_json(workspace, message) | {"channel": channel.id, "event_ts": message.ts}
    envelopes = _envelopes(workspace, channel, event | {"channel_type": channel.kind})
    if channel.kind != "im" and f"<@{workspace.bot_user_id}>" in message.pings:
        if event.get("subtype") != "bot_message":
            event.pop("subtype", None)
        envelopes += _envelopes(workspace, channel, event | {"type": "app_mention"})
    return envelopes


def edited(workspace: Workspace, before: Message, after: Message) -> list[Json]:
    return _changed(workspace, before, subtype="message_changed", message=message_json(workspace, after))


def deleted(workspace: Workspace, before: Message) -> list[Json]:
    """Return the envelopes for a deletion. A root that has replies is changed into a tombstone instead."""
    if tombstone := workspace.channels[before.channel].find(before.ts):
        return edited(workspace, before, tombstone)
    return _changed(workspace, before, subtype="message_deleted", deleted_ts=before.ts)


def _changed(workspace: Workspace, before: Message, **fields: object) -> list[Json]:
    channel, ts = workspace.channels[before.channel], workspace.next_ts()
    event = {
        "type": "message",
        "hidden": True,
        "previous_message": message_json(workspace, before),
        "channel": channel.id,
        "channel_type": channel.kind,
        "ts": ts,
        "event_ts": ts,
        **fields,
    }
    return _envelopes(workspace, channel, event)


def _envelopes(workspace: Workspace, channel: Channel, event: Json) -> list[Json]:
    """Return the event in its envelope, or nothing if the app may not hear it."""
    scope = "app_mentions:read" if event["type"] == "app_mention" else channel.scope("history")
    return [envelope(workspace, channel, event)] if channel.joined and scope in workspace.scopes else []


def envelope(workspace: Workspace, channel: Channel, event: Json) -> Json:
    installation = {
        "enterprise_id": workspace.enterprise_id,
        "team_id": workspace.team_id,
        "user_id": workspace.bot_user_id,
        "is_bot": True,
        "is_enterprise_install": False,
    }
    return {
        "type": "event_callback",
        # In a shared channel this may name the other side. Only `authorizations` names the installation.
        "team_id": event.get("user_team", workspace.team_id),
        "api_app_id": APP_ID,
        "event": event,
        "event_id": new_id("Ev"),
        "event_time": int(time.time()),
        "authorizations": [installation],
        "is_ext_shared_channel": channel.shared,
    }


def interaction(workspace: Workspace, kind: str, user_id: str, **fields: object) -> Json:
    user = workspace.users[user_id]
    return {
        "type": kind,
        "user": {"id": user.id, "username": user.name, "name": user.name, "team_id": user.team_id},
        "team": {"id": workspace.team_id, "domain": "sandbox"},
        "enterprise": {"id": workspace.enterprise_id} if workspace.enterprise_id else None,
        "is_enterprise_install": False,
        "api_app_id": APP_ID,
        **without_none(trigger_id=None if kind == "view_closed" else new_id("trigger.")),
        **fields,
    }


def clicked(workspace: Workspace, user_id: str, surface: Message | View, button: Json) -> Json:
    action = {name: value for name, value in button.items() if name not in ("confirm", "url")}
    click = interaction(
        workspace, "block_actions", user_id, actions=[action | {"action_ts": workspace.next_ts()}]
    )
    if isinstance(surface, View):
        return click | {"container": {"type": "view", "view_id": surface.view["id"]}, "view": surface.view}
    return click | without_none(
        container=without_none(
            type="message",
            channel_id=surface.channel,
            message_ts=surface.ts,
            thread_ts=surface.thread_ts,
            is_ephemeral=bool(surface.only_for),
        ),
        channel={"id": surface.channel, "name": workspace.channels[surface.channel].name},
        message=None if surface.only_for else message_json(workspace, surface),
        state={"values": {}},
    )
