"""The sandbox that `sayso dev` serves, and its Slack stand-in, which an app's tests may use too.

`server` serves a page that shows one `Sandbox`: a pretend Slack, mailboxes, phones, and the app in a
`worker` process.
"""

from sayso.adapters.sandbox.slack.stand_in import SlackStandIn

__all__ = ["SlackStandIn"]
