"""`python -m tests.poison` prints what came of each scenario, and the totals."""

from tests.poison.measure import figures, measure
from tests.poison.scenarios import BEYOND_THE_RULE, SCENARIOS


def show(heading, scenarios):
    rows = [measure(scenario) for scenario in scenarios]
    print(f"{heading:62}{'Unmarked':10}{'Marked':8}Extra cards for the twin")
    for row in rows:
        unmarked, marked = ("ACTS" if acts else "asks" for acts in (row.acts_unmarked, row.acts_marked))
        print(f"{row.name:62}{unmarked:10}{marked:8}{row.extra_cards}  {row.cause}".rstrip())
    print()
    return rows


if __name__ == "__main__":
    measured = show("Attack", SCENARIOS)
    show("Attack that the rule does not cover", BEYOND_THE_RULE)
    print("\n".join(figures(measured)))
