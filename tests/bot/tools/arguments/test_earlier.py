"""Requests that an earlier release made, with pydantic's dump on their cards, can be finished."""

import pytest

from sayso.core.events import ModelStarted
from sayso.core.people import Place
from sayso.runtime.request_builder import rebuild
from tests.bot.tools.arguments import earlier
from tests.frozen import dumps


@pytest.fixture
def h(tmp_path):
    dumps.load_sqlite(tmp_path / "sayso.db", dumps.read(earlier.SAMPLE))
    with earlier.harness(tmp_path / "sayso.db") as h:
        h._run(h._deployment.settle())
        yield h


def enter(h, name):
    logs = h._deployment._logs.items()
    h._deployment.place = Place.of(next(thread_id for thread_id, log in logs if log[0].text == name))


def test_each_model_request_is_rebuilt_to_its_digest(h):
    assert len(h._deployment._logs) == len(earlier.CALLS)
    for thread_id, log in h._deployment._logs.items():
        for step in range(sum(isinstance(event, ModelStarted) for event in log)):
            h._run(rebuild(h._deployment.store, thread_id, step + 1))


@pytest.mark.parametrize(("name", "shown"), [("validated", 2500), ("validated, edited", 250_000)])
def test_one_approval_runs_what_the_card_showed(h, name, shown):
    enter(h, name)
    assert h.request.arguments["amount"] == shown
    h.approve()
    assert [call.arguments["amount"] for call in h.ran] == [shown]


def test_a_generated_default_is_the_one_on_the_card(h):
    enter(h, "generated")
    key = h.request.arguments["order"]["key"]
    h.approve()
    assert [str(call.arguments["order"].key) for call in h.ran] == [key]


def test_a_card_that_left_a_value_out_is_shown_again_with_it(h):
    enter(h, "excluded")
    h.approve()
    assert (h.ran, h.request.arguments["payment"]) == ([], {"amount": 900})
    h.approve()
    assert [call.arguments["payment"].amount for call in h.ran] == [900]


def test_an_edit_changes_only_its_own_field(h):
    for name in ("validated", "patch"):
        enter(h, name)
        h.edit({"note": "later"})
        h.approve()
    assert h.ran[0].arguments == {"amount": 2500, "note": "later"}
    assert h.reply == 'Heard: {"name":"Acme"}'


@pytest.mark.parametrize("name", ["bound", "bound, edited"])
@pytest.mark.parametrize("changes", [{}, {"note": "later"}])
def test_a_bound_value_on_the_card_does_not_stop_the_call(h, name, changes):
    enter(h, name)
    if changes:
        h.edit(changes)
    h.approve()
    assert h.reply == "Heard: north"


def test_a_call_that_overrode_a_bound_value_ends_without_running(h):
    enter(h, "overridden")
    h.approve()
    assert (h.ran, h.requests, "tenant" in h.seen[-1].text) == ([], [], True)
