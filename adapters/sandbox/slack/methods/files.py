"""The `files.*` methods, and the two URLs that carry a file's bytes."""

from aiohttp import web

from sayso.adapters.sandbox.slack import payloads
from sayso.adapters.sandbox.slack.methods import chat
from sayso.adapters.sandbox.slack.methods.request import Request
from sayso.adapters.sandbox.slack.wire import Json, Refusal
from sayso.adapters.sandbox.slack.workspace import Workspace

LOGIN_PAGE = "<!DOCTYPE html><html><head><title>Slack</title></head><body>Sign in to Sandbox</body></html>"


def info(request: Request) -> Json:
    file = request.workspace.files.get(request.required("file"))
    if file is None or file.state != "complete":
        raise Refusal("file_not_found")
    return {"file": payloads.file_json(request.workspace, file)}


def delete(request: Request) -> Json:
    """Delete a file. A message that shared it stays, without it."""
    file = request.workspace.files.pop(request.required("file"), None)
    if file is None:
        raise Refusal("file_not_found")
    for channel in request.workspace.channels.values():
        for message in channel.messages:
            message.files = [each for each in message.files if each is not file]
    return {}


def reserve(request: Request) -> Json:
    name, length = request.required("filename"), str(request.arguments.get("length", ""))
    if not length.isdecimal() or int(length) == 0:
        raise Refusal("invalid_arguments", "length must be a number of bytes above 0 [json-pointer:/length]")
    file = request.workspace.add_file(name, b"")
    file.state = "reserved"
    return {"upload_url": f"{request.workspace.origin}/upload/{file.id}", "file_id": file.id}


def complete(request: Request) -> Json:
    workspace = request.workspace
    listed = request.structure("files", error="invalid_arguments")
    if not listed or not isinstance(listed, list) or not all(isinstance(each, dict) for each in listed):
        raise Refusal("invalid_arguments", "files must be a list of objects with an id [json-pointer:/files]")
    uploaded = {file.id: file for file in workspace.files.values() if file.state == "uploaded"}
    if any(each.get("id") not in uploaded for each in listed):
        raise Refusal("file_not_found")
    files = [uploaded[each["id"]] for each in listed]
    channel = chat.writable(request.channel(named)) if (named := request.text("channel_id")) else None
    for file, each in zip(files, listed, strict=True):
        file.state, file.title = "complete", each.get("title") or file.name
    if channel:
        message = chat.new_message(request, channel)
        message.text, message.files = request.text("initial_comment"), files
        chat.publish(request, message)
    return {"files": [payloads.file_json(workspace, file) for file in files]}


async def upload(workspace: Workspace, http: web.Request) -> web.Response:
    file = workspace.files.get(http.match_info["id"])
    if file is None or file.state != "reserved":
        raise web.HTTPNotFound
    if http.content_type == "multipart/form-data":
        fields = (await http.post()).values()
        file.content = b"".join(field.file.read() for field in fields if isinstance(field, web.FileField))
    else:
        file.content = await http.read()
    file.state = "uploaded"
    return web.Response(text=f"OK - {len(file.content)}")


async def download(workspace: Workspace, token: str, http: web.Request) -> web.Response:
    """Serve a file. As in Slack, a caller who may not have it gets a login page, with status 200."""
    if http.headers.get("Authorization") != f"Bearer {token}" or "files:read" not in workspace.scopes:
        return web.Response(text=LOGIN_PAGE, content_type="text/html")
    file = workspace.files.get(http.match_info["id"])
    if file is None or file.state != "complete":
        raise web.HTTPNotFound
    return web.Response(body=file.content, content_type=file.mimetype)
