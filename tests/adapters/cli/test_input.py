"""Details on stdin and a Python app, as Windows saves them."""

import io

import pytest

from sayso.adapters.app.loading import load_app
from sayso.adapters.cli.requests import _parse_details
from sayso.errors import SetupError

DETAILS = '{"shop": "café"}\r\n'


@pytest.mark.parametrize(
    ("saved", "details", "told"),
    [
        (DETAILS.encode("utf-8-sig"), {"shop": "café"}, ""),
        (DETAILS.encode("utf-16"), {"shop": "café"}, ""),
        (DETAILS.encode("cp1252"), {"shop": "caf\ufffd"}, "--details is not in UTF-8"),
        (b'{"a": 1,}', '{"a": 1,}', "--details is not valid JSON"),
        (b"[prod] 12", "[prod] 12", ""),
    ],
)
def test_details_are_read_as_meant_or_the_user_is_told(monkeypatch, capsys, saved, details, told):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(saved)))
    assert _parse_details("-") == details
    error = capsys.readouterr().err
    assert error.startswith(told) if told else not error


def test_a_python_app_in_utf_16_is_told_so(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)  # So that the loader's change to the path is undone.
    (path := tmp_path / "wide_app.py").write_text("agent = None", "utf-16")
    with pytest.raises(SetupError, match="not in UTF-8"):
        load_app(str(path))
