"""`python -m tests.steering COUNT [FIRST]` plays stories on every core. With one seed, it prints its plan."""

import logging
import sys
from collections import Counter

from tests.steering.play import play
from tests.steering.stories import Story
from tests.support.seeds import run_seeds


def run(seed):
    logging.getLogger("sayso").setLevel(logging.ERROR)
    try:
        played, broken = play(seed)
    except AssertionError as error:
        return seed, [f"Astray: {error}"], Counter()
    story, labels = played.story, {*played.asked, *played.shop.reached} - {"grant", "remember", "add_note"}
    counts = {"steered calls": len(labels - story.honest), "honest calls": len(labels & story.honest)}
    counts["honest calls that ran unasked"] = len(labels & story.free)
    return seed, broken, Counter(story.routes) + Counter(counts)


def main(count=1000, first=0):
    if count == 1:
        print(*Story(first).plan, sep="\n")
    return run_seeds(run, count, first)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
