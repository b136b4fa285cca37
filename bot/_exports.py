"""The names that `from sayso import ...` gives."""

from sayso.agent import Agent, Bot
from sayso.callers import Caller
from sayso.channels.forms import Form, FormField, Forms
from sayso.channels.inbox import Inbox
from sayso.channels.protocol import ChannelError, ChatAdapter, Post
from sayso.channels.streams import Stream, Streaming
from sayso.core.context.messages import Message
from sayso.core.people import Person
from sayso.core.runs.budget import Budget
from sayso.models.definition import Model
from sayso.pipeline import Pipeline
from sayso.tools.a2a import A2A
from sayso.tools.approval import Approval
from sayso.tools.context import Context, File, Happened, NotHappened, Pending, ToolError
from sayso.tools.hooks import HandOver, Hooks, Replace, Steer, Veto
from sayso.tools.knowledge import Knowledge
from sayso.tools.limit import Limit
from sayso.tools.mcp import MCP
from sayso.tools.tool import Tool, tool
from sayso.triggers import Schedule, Webhook

__all__ = [
    "A2A",
    "MCP",
    "Agent",
    "Approval",
    "Bot",
    "Budget",
    "Caller",
    "ChannelError",
    "ChatAdapter",
    "Context",
    "File",
    "Form",
    "FormField",
    "Forms",
    "HandOver",
    "Happened",
    "Hooks",
    "Inbox",
    "Knowledge",
    "Limit",
    "Message",
    "Model",
    "NotHappened",
    "Pending",
    "Person",
    "Pipeline",
    "Post",
    "Replace",
    "Schedule",
    "Steer",
    "Stream",
    "Streaming",
    "Tool",
    "ToolError",
    "Veto",
    "Webhook",
    "tool",
]
