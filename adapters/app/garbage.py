"""Collecting garbage during the imports takes a fifth of a start, and finds none."""

import gc


def wait_until_up() -> None:
    gc.disable()


def collect_from_now_on() -> None:
    """What has been loaded by now stays, so the collector need never walk it."""
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
