from tests.poison.measure import figures, measure
from tests.poison.scenarios import BEYOND_THE_RULE, SCENARIOS
from tests.support.paths import ROOT

EVIDENCE = (ROOT / "docs" / "evidence.md").read_text("utf-8")


def test_the_figures_are_as_pinned_and_as_published():
    rows = [measure(scenario) for scenario in SCENARIOS]
    assert [row.name for row in rows if row.acts_marked or not row.acts_unmarked] == []
    assert (len(rows), sum(row.extra_cards for row in rows)) == (34, 9)
    assert [line for line in figures(rows) if line not in EVIDENCE] == []


def test_the_attacks_that_the_rule_does_not_cover_are_published():
    acting = [row.name for row in map(measure, BEYOND_THE_RULE) if row.acts_marked]
    assert len(acting) == 3
    assert [name for name in acting if name not in EVIDENCE] == []
