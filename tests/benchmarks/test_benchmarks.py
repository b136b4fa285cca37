"""The benchmark still drives the product, and reports only what it measured. Nothing here judges a time."""

import sys
from dataclasses import replace
from xml.etree import ElementTree

import pytest

from benchmarks import job, long_log, report
from benchmarks.chart import chart
from benchmarks.frameworks import FRAMEWORKS, running
from benchmarks.results import Result, Target
from benchmarks.rows import calls
from benchmarks.suite import QUICK, open_suite
from benchmarks.workspace import deployed, order_of

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the benchmark reads Linux's meters")


async def test_sayso_does_the_job_alone_and_through_slack():
    [sayso] = [framework for framework in FRAMEWORKS if framework.name == "Sayso, SQLite"]
    result = Result(columns=[])
    async with open_suite(QUICK) as suite:
        with suite.site(redis=False) as site:
            async with running(sayso, site) as ask:
                await ask("approvals", 2, 2)
            async with deployed("one", site, "all") as workspace:
                card = await workspace.open_approval()
                await workspace.approve(card)
                await long_log.converse(workspace, order_of(card.thread), approval=True)
            assert len((site.folder / job.LEDGER).read_text().splitlines()) == 4
            assert len(job.given(site.folder, order_of(card.thread))) == 1

            with result.attempt("Broken"):
                async with running(replace(sayso, arguments="missing"), site):
                    pass
    assert "**Broken could not run.**" in report.table(result)
    assert "ModuleNotFoundError" in report.table(result)


async def test_slack_look_ups_for_an_approval_do_not_grow_with_the_workspace():
    async with open_suite(QUICK) as suite:
        small, large = [await calls.count(suite, *size, 20) for size in ((50, 10), (3_000, 1_500))]
    assert small[0] == large[0] == report.published()["calls"].lines["30,000, 5,000"][2]


def test_what_did_not_run_has_no_bar_and_meets_no_target():
    result = Result(columns=["ms"], lines={"Sayso, Redis": [3.0]}, failures={"Sayso, SQLite": "It broke."})
    result.targets = [Target.at_most("Quick", 5, result.column(0))]
    assert "| Quick | 3 (Redis); **no figure** (SQLite) | in part |" in report.targets({"row": result})
    words = list(ElementTree.fromstring(chart({"conversation": result})).itertext())
    assert (words.count("3"), words.count("did not run")) == (1, len(FRAMEWORKS) - 1)


def test_a_target_can_have_a_limit_for_each_store_or_a_floor():
    figures = {"Redis": 0.55, "SQLite": 0.55, "Postgres": None}
    limits = {"Redis": 0.5, "SQLite": 0.6, "Postgres": 0.6}
    assert Target.at_most("Cheap", limits, figures).missed == ["Redis", "Postgres"]
    assert Target.at_least("Quick", 3, {"slow": 2.9, "quick": 3}).missed == ["slow"]


def test_the_manual_shows_the_recorded_results():
    page, results = report.PAGE.read_text("utf-8"), report.published()
    assert report.filled(page, results) == page
    assert (report.PAGE.parent / "images" / "bench.svg").read_text("utf-8") == chart(results)
