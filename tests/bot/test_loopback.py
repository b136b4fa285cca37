import pytest

from sayso.loopback import is_private


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("https://example.com/token", True),
        ("HTTP://LocalHost:3000", True),
        ("http://127.0.0.2/mcp", True),
        ("http://[::1]:3000/", True),
        ("http://example.com", False),
        ("http://localhost.example.com", False),
        ("http://127.0.0.1.example.com", False),
        ("http://localhost:80@example.com", False),
        ("http://example.com\\@localhost", False),
        ("http://example.com/localhost", False),
        ("ftp://localhost", False),
        ("localhost", False),
    ],
)
def test_a_secret_goes_only_over_tls_or_to_this_machine(url, expected):
    assert is_private(url) is expected
