"""Keep addresses out of streams and edits.

Slack fetches a link to preview it, which would carry off whatever a model put in it. Only a post can forbid
that, so elsewhere an address is written with characters that look the same and lead nowhere.
"""

import html
import re

from sayso.adapters.slack.markdown import defuse

_BREAKS = r"\s\u3001\uff0c"  # Chinese and Japanese have commas, but no spaces.
_WORD = re.compile(rf"[^{_BREAKS}]+")
_UNSEEN = re.compile(r"[\\*_~`\xad\u200b-\u200f\u2060-\u2064\ufeff]")
_ADDRESS = re.compile(
    r"https?:|//.|[\w-]\.(?:[^\W\d]{2}|\d+\.\d+\.\d)|[a-z\d][\u3002\uff0e\uff61][a-z]{2}", re.IGNORECASE
)
_LOOKALIKES = str.maketrans(".\u3002\uff0e\uff61:/&", "\u2024\u2024\u2024\u2024\ua789\u2215\uff06")


def has_link(text: str) -> bool:
    return any(map(_may_be_an_address, _WORD.findall(text)))


def inert(text: str) -> str:
    """It pings no crowd, and holds nothing that Slack could fetch."""
    return _WORD.sub(_disarmed, defuse(text))


def _disarmed(word: re.Match[str]) -> str:
    return word[0].translate(_LOOKALIKES) if _may_be_an_address(word[0]) else word[0]


def _may_be_an_address(word: str) -> bool:
    return _ADDRESS.search(_UNSEEN.sub("", html.unescape(word))) is not None
