"""Which addresses stay on this machine, and so may carry a secret without TLS."""

from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    """Whether a URL's host is this machine."""
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def is_private(url: str) -> bool:
    """Whether nobody on the way can read or change what goes to a web URL."""
    parts = urlsplit(url)
    # A browser ends the host at a backslash, so it would go to what `urlsplit` takes for a user's name.
    is_local = is_loopback(url) and "\\" not in parts.netloc
    return parts.scheme == "https" or (parts.scheme == "http" and is_local)
