"""How each of our parsers slows down on ten times the input. Each is tried on every shape of text."""

import time
from collections.abc import Callable
from contextlib import suppress

from sayso.adapters.email.parsing.html_text import html_to_text
from sayso.adapters.email.parsing.quoted_history import new_text
from sayso.adapters.slack.markdown import defuse, split
from sayso.adapters.slack.parsing import addresses_someone, plain
from sayso.channels.votes import read_vote
from sayso.tools.durations import duration

PARSERS: dict[str, tuple[Callable[[str], object], int]] = {
    "reply extraction": (
        lambda text: new_text(text, sent=["We are on it."], logged=["We are on it."]),
        5_000,
    ),
    "HTML to text": (html_to_text, 5_000),
    "vote words": (read_vote, 900),
    "Slack filtering": (defuse, 10_000),
    "Slack splitting": (split, 10_000),
    "Slack reading": (lambda text: (plain(text), addresses_someone(text)), 4_000),
    "durations": (duration, 1_000),
}
"""Each with its usual size. Ten times that is still within the limit at which it stops reading."""

SHAPES = [
    "The parcel is late again, so please look into it.\n",
    "On Monday, 7 January 2030, Support <help@example.com> wrote:\n> We are on it.\n",
    "From: a\nTo: b\n",
    "<div><blockquote>text",
    "```\n| a |\n|---|\n",
    "yes, ",
    "Hi\n",
    "1h",
    *("a", "1", " ", "\n", "> ", "<", "<@U1", "![", "-", "@", "`", "&", "a:"),
]


def seconds(parse: Callable[[str], object], text: str) -> float:
    """The best of five, in CPU time."""
    times = []
    for _ in range(5):
        start = time.process_time()
        with suppress(ValueError):
            parse(text)
        times.append(time.process_time() - start)
    return min(times)


def main() -> None:
    print("| Parser | Worst ratio | On text made of |\n|---|---|---|")
    for name, (parse, size) in PARSERS.items():
        ratios = {
            shape: seconds(parse, shape * (10 * times)) / seconds(parse, shape * times)
            for shape in SHAPES
            if (times := size // len(shape))
        }
        worst = max(ratios, key=ratios.__getitem__)
        print(f"| {name} | {ratios[worst]:.1f} | `{worst[:20]!r}` |")


if __name__ == "__main__":
    main()
