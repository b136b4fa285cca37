"""`sayso hook`. It runs before each command of a coding agent, so it uses the standard library alone."""


class Blocked(Exception):
    """Why the hook has no verdict, in words for the agent and its user."""
