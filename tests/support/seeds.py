"""Run many seeds of a property test, on every core."""

from collections import Counter
from concurrent.futures import ProcessPoolExecutor


def run_seeds(run, count, first):
    """Print each failure and the totals, and return whether any seed failed.

    `run` gives a seed, what it broke, and a `Counter` of what happened in it.
    """
    failed, totals = 0, Counter()
    with ProcessPoolExecutor() as pool:
        for seed, broken, counts in pool.map(run, range(first, first + count), chunksize=10):
            failed, totals = failed + bool(broken), totals + counts
            if broken:
                print(f"Seed {seed}:", *broken, sep="\n  ", flush=True)
    print(f"{count} seeds, {failed} failed.", *(f"{name}: {n}." for name, n in sorted(totals.items())))
    return bool(failed)
