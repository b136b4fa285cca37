"""Reading a result shows nothing that its class hides, and changes nothing that it holds."""

import json
import sqlite3
import tempfile
from collections.abc import Iterable
from contextlib import closing
from dataclasses import dataclass, field
from itertools import count
from types import SimpleNamespace
from typing import Annotated, Any

import pytest
from pydantic import BaseModel, Field, PlainSerializer, SecretStr

from tests.bot.tools.results.test_returned import Batch, Page, outcome, ran

VAULT = "kept-in-the-vault"
Starred = Annotated[str, PlainSerializer(lambda _: "****", when_used="json")]


class Plain:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Discreet(Plain):
    def __repr__(self):
        return f"Discreet({object()!r})"


@dataclass
class Login:
    phrase: str = field(repr=False)


class Settings(BaseModel):
    phrase: str = Field(repr=False)


class Card(BaseModel):
    number: Starred
    earlier: Iterable[Starred] = ()
    rest: Any = None


@pytest.mark.parametrize(
    "function",
    [
        lambda: Discreet(phrase=VAULT),
        lambda: Plain(client=Plain(api_key=VAULT, accessToken=VAULT, headers={"Authorization": VAULT})),
        lambda: Plain(login=Login(VAULT), settings=Page(items=[Settings(phrase=VAULT)])),
        lambda: Page(items=Plain(password=VAULT)),
        lambda: Card(number=VAULT, earlier=[VAULT], rest=iter([Card(number=VAULT)])),
        lambda: Card(number=VAULT, rest=SecretStr(VAULT)),
    ],
)
def test_what_a_class_hides_stays_hidden(function):
    with ran(function) as h:
        assert (outcome(h), VAULT in str(h.events), " at 0x" in h.seen[-1].text) == ("ok", False, False)


def test_a_models_iterators_are_read_through_its_serialisers():
    with ran(lambda: Card(number="1", earlier=["2"], rest={"more": iter([3])})) as h:
        assert json.loads(h.seen[-1].text) == {"number": "****", "earlier": ["****"], "rest": {"more": [3]}}


@pytest.mark.parametrize(
    "holding",
    [
        lambda ids: Plain(ids=ids),
        lambda ids: SimpleNamespace(ids=ids),
        lambda ids: Plain(desk=Plain(all={"ids": [ids]})),
        lambda ids: Plain(batch=Batch(ids), page=Page(items=ids)),
        lambda ids: Page(items=Plain(ids=ids)),
    ],
)
def test_an_iterator_in_an_attribute_is_left_alone(holding):
    ids = count()
    with ran(lambda: holding(ids)) as h:
        assert (outcome(h), next(ids), "<count, not read>" in h.seen[-1].text) == ("ok", 0, True)


def closed_cursor(sql):
    with closing(sqlite3.connect(":memory:")) as database:
        return database.execute(sql)


def closed_file(opening=tempfile.TemporaryFile):
    with opening() as file:
        return file


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda: closed_cursor("create table t(a)"), "rows changed"),
        (lambda: closed_cursor("select 1"), "closed"),
        (lambda: Page(items=closed_cursor("select 1")), "closed"),
        (closed_file, "closed"),
        (lambda: closed_file(tempfile.NamedTemporaryFile), "closed"),
        (lambda: Plain(file=closed_file()), "closed"),
        (lambda: Batch(closed_file()), "closed"),
        (lambda: Page(items=closed_file()), "closed"),
    ],
)
def test_a_closed_handle_does_not_put_a_finished_action_in_doubt(function, words):
    with ran(function) as h:
        assert (outcome(h), words in h.seen[-1].text) == ("ok", True)


def test_a_secret_in_a_model_gets_a_reference():
    class Keys(BaseModel):
        main: SecretStr
        others: dict[int, list[SecretStr]]

    with ran(lambda: Keys(main=VAULT, others={1: [VAULT]})) as h:
        assert (h.seen[-1].text.count('"secret:'), VAULT in str(h.events)) == (2, False)
