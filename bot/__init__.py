"""An agent that asks before it acts."""

from sayso.agent import Agent, Bot
from sayso.channels.protocol import ChatAdapter, Inbox, Post
from sayso.core.context.messages import Message
from sayso.core.people import Person
from sayso.core.runs.budget import Budget
from sayso.pipeline import Pipeline
from sayso.runtime.adapter import ChannelError
from sayso.tools.approval import Approval
from sayso.tools.context import Context, File, Happened, NotHappened, Pending, ToolError
from sayso.tools.hooks import Hooks, Replace, Steer, Veto
from sayso.tools.mcp import MCP
from sayso.tools.tool import tool
from sayso.triggers import Schedule, Webhook

__all__ = [
    "MCP",
    "Agent",
    "Approval",
    "Bot",
    "Budget",
    "ChannelError",
    "ChatAdapter",
    "Context",
    "File",
    "Happened",
    "Hooks",
    "Inbox",
    "Message",
    "NotHappened",
    "Pending",
    "Person",
    "Pipeline",
    "Post",
    "Replace",
    "Schedule",
    "Steer",
    "ToolError",
    "Veto",
    "Webhook",
    "tool",
]
