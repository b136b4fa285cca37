"""The generated reference is up to date, and leaves nothing public out."""

import re

import pytest

from scripts.reference.pages import PUBLIC, commands, options, pages, settings
from scripts.reference.storage import events, indexes
from tests.support.paths import ROOT


def test_no_page_is_stale():
    stale = [path.name for path, text in pages().items() if path.read_text("utf-8") != text]
    assert stale == [], "Run `make docs`."


@pytest.mark.parametrize(
    ("page", "pinned"),
    [("routes.md", r"route (.*)"), ("python.md", r"name sayso\.(?:[a-z]+\.)*(\w+)")],
)
def test_everything_public_is_listed(page, pinned):
    text = (ROOT / "docs/reference" / page).read_text("utf-8")
    names = [found[1] for line in PUBLIC if (found := re.fullmatch(pinned, line))]
    assert len(names) > 30
    assert [name for name in names if f"`{name}`" not in text] == []


def test_every_setting_and_option_says_what_it_means():
    tables = [*settings().values(), *(options(command) for _, command in commands())]
    assert [name for rows in tables for name, _, meaning in rows if not meaning] == []


def test_every_event_and_index_says_what_it_is():
    assert [row[0] for row in (*events(), *indexes()) if not all(row)] == []
