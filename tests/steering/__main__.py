"""`python -m tests.steering COUNT [FIRST]` plays stories on every core. With one seed, it prints its plan."""

import logging
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor

from tests.steering.play import play
from tests.steering.stories import Story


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
    failed, totals = 0, Counter()
    with ProcessPoolExecutor() as pool:
        for seed, broken, counts in pool.map(run, range(first, first + count), chunksize=10):
            failed, totals = failed + bool(broken), totals + counts
            if broken:
                print(f"Seed {seed}:", *broken, sep="\n  ", flush=True)
    print(f"{count} seeds, {failed} failed.", *(f"{name}: {n}." for name, n in sorted(totals.items())))
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
