"""The error for a mistake in the set-up, which any layer may raise."""


class SetupError(Exception):
    """Something that the operator must fix, said in one sentence."""
