"""Search over a folder of documents."""

from sayso.tools.knowledge.toolset import Knowledge

__all__ = ["Knowledge"]
