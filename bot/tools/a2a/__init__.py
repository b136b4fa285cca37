"""Remote agents, over the A2A protocol."""

from sayso.tools.a2a.toolset import A2A

__all__ = ["A2A"]
