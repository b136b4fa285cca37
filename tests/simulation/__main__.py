"""`python -m tests.simulation COUNT [FIRST]` runs seeds on every core. With one seed, it prints the logs."""

import gc
import logging
import sys

from sayso.records.timeline import describe
from tests.simulation.exercised import exercised
from tests.simulation.world import simulate
from tests.support.seeds import run_seeds


def run(seed):
    logging.getLogger("sayso").setLevel(logging.ERROR)
    world, broken = simulate(seed)
    return seed, broken, world.faults + exercised(world)


def main(count=100_000, first=0):
    if count == 1:
        for name, log in simulate(first)[0].logs.items():
            print(name, *(f"{e.seq:4} {e.at:%d %X} {e.type:18} {describe(e)}" for e in log), sep="\n")
    gc.freeze()  # The collector need not walk the libraries again and again.
    gc.set_threshold(20_000)
    return run_seeds(run, count, first)


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
