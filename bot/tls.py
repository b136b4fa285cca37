"""The TLS settings that HTTP clients share."""

import ssl
from functools import cache

import httpx2


@cache
def tls_context() -> ssl.SSLContext:
    """Load the trusted certificates once. That blocks for about 25 ms, and a client may serve one call."""
    return httpx2.create_ssl_context()
