"""Where the `sayso` program starts. It reaches the hook without loading the other commands."""

import gc
import sys


def main() -> None:
    words = sys.argv[1:]
    if words[:1] == ["hook"] and words[1:] != ["--help"]:
        from sayso.adapters.cli.hook import gate

        sys.exit(gate.main(words[1:]))
    # What is imported stays, so the collector need not walk it: not now, nor later, nor at the exit.
    gc.disable()
    from sayso.adapters.cli import main as commands

    gc.freeze()
    gc.enable()
    commands.main()
