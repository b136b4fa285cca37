from tests.adapters.slack.conftest import start

__all__ = ["start"]
