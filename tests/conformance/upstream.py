"""An MCP server, on its standard streams, with the tools that the conformance kit's scenarios call."""

import asyncio

from mcp import MCPError, types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


def text(words):
    return {"type": "text", "text": words}


def taking(**properties):
    return {"type": "object", "properties": properties}


STRING = {"type": "string"}
IMAGE = {"type": "image", "data": "iVBORw0KGgo=", "mimeType": "image/png"}
RESOURCE = {
    "type": "resource",
    "resource": {"uri": "test://note", "mimeType": "text/plain", "text": "A note."},
}
CONTENT = {
    "test_simple_text": [text("Some text.")],
    "test_streaming_elicitation": [text("Nothing was asked.")],
    "test_logging_tool": [text("Nothing was logged.")],
    "test_image_content": [IMAGE],
    "test_audio_content": [{"type": "audio", "data": "UklGRg==", "mimeType": "audio/wav"}],
    "test_embedded_resource": [RESOURCE],
    "test_multiple_content_types": [text("Three kinds:"), IMAGE, RESOURCE],
}
FAILING = ("test_error_handling", "failing_job")
SLOW = ("failing_job", "protocol_error_job")
SCHEMAS = {
    **{name: taking() for name in (*CONTENT, *FAILING, *SLOW)},
    "greet": taking(name=STRING),
    "slow_compute": taking(seconds={"type": "number"}, label=STRING),
    "confirm_delete": taking(filename=STRING),
    "with_header": taking(region=STRING | {"x-mcp-header": "Region"}),
    "json_schema_2020_12_tool": {
        **taking(
            name=STRING,
            address={"$ref": "#/$defs/address"},
            contactMethod=STRING | {"enum": ["phone", "email"]},
            phone=STRING,
            email=STRING,
        ),
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        "$defs": {"address": {"$anchor": "addressDef", **taking(street=STRING, city=STRING)}},
        "allOf": [{"anyOf": [{"required": ["phone"]}, {"required": ["email"]}]}],
        "if": {"properties": {"contactMethod": {"const": "phone"}}, "required": ["contactMethod"]},
        "then": {"required": ["phone"]},
        "else": {"required": ["email"]},
        "additionalProperties": False,
    },
}


async def list_tools(context, params):
    tools = [types.Tool(name=name, description=name, input_schema=schema) for name, schema in SCHEMAS.items()]
    return types.ListToolsResult(tools=tools)


async def call_tool(context, params):
    name, arguments = params.name, params.arguments or {}
    await asyncio.sleep(arguments.get("seconds", name in SLOW))
    if name == "protocol_error_job":
        raise MCPError(types.INTERNAL_ERROR, "It broke.")
    words = f"Hello, {arguments.get('name')}!" if name == "greet" else f"{name} has ended."
    return types.CallToolResult(content=CONTENT.get(name, [text(words)]), is_error=name in FAILING)


async def main():
    server = Server("upstream", on_list_tools=list_tools, on_call_tool=call_tool)
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    asyncio.run(main())
