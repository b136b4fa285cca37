"""Hold conversations with real processes while things break, and check the promises from outside."""

import argparse
import asyncio
import logging
import shutil
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

from tests.chaos.judge import PROMISES, broken, tally
from tests.chaos.topologies import TOPOLOGIES
from tests.chaos.world import World

_UPSETS = (
    *("slack_429", "slack_5xx", "slack_lost_reply"),
    *("model_429", "model_500", "smtp_451", "smtp_lost_reply"),
)
_STORIES_SHOWN = 10


def read_options():
    parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
    parser.add_argument(
        "store", nargs="?", choices=TOPOLOGIES, default="single", help="the shape of the store"
    )
    for flag, default, meaning in (
        ("--seed", 1, "chooses the conversations and the order of the faults"),
        ("--conversations", 2000, "how many in all"),
        ("--at-once", 40, "conversations at a time"),
        ("--webs", 2, "web processes"),
        ("--workers", 3, "worker processes"),
        ("--kills", 200, "SIGKILLs of those"),
        ("--stalls", 20, "SIGSTOPs past the lease"),
        ("--outages", 5, "crashes of the store: restarts, or failovers where it has replicas"),
        ("--fills", 3, "times that the store is full"),
        ("--upsets", 20, "bursts of each kind of failure in Slack, the model and SMTP"),
        ("--lag", 1.0, "seconds for which replicas are cut off before a failover"),
        ("--lease", 4.0, "SAYSO_LEASE"),
        ("--patience", 300.0, "seconds after which a conversation counts as stuck"),
    ):
        parser.add_argument(flag, type=type(default), default=default, help=f"{meaning} ({default:g})")
    parser.add_argument("--replicas", type=int, help="SAYSO_REDIS_REPLICAS (1 where Redis has replicas)")
    parser.add_argument("--keep", action="store_true", help="keep the logs and data of a run that passes")
    options = parser.parse_args()
    fails_over = TOPOLOGIES[options.store].fails_over
    if options.replicas and not fails_over:
        parser.error(f"{options.store} has no replicas: choose sentinel or cluster-failover")
    if min(options.conversations, options.at_once, options.webs, options.workers) < 1:
        parser.error("--conversations, --at-once, --webs and --workers must each be at least 1")
    options.replicas = int(fails_over) if options.replicas is None else options.replicas
    return options


def faults_in(options):
    outage = "failover" if TOPOLOGIES[options.store].fails_over else "store_restart"
    named = {"kill": options.kills, "stall": options.stalls, "full_store": options.fills}
    return named | {outage: options.outages} | dict.fromkeys(_UPSETS, options.upsets)


def observations(world):
    counts = tally(conversation.story for conversation in world.conversations)
    for conversation in world.conversations:
        counts[f"conversations: {conversation.route}"] += 1
        counts[f"duplicate messages: {conversation.route}"] += conversation.story.duplicates
        counts["side effects"] += len(world.effects(conversation.story.ticket))
    for member in world.fleet.members:
        counts.update(member.exits)
        counts["tracebacks logged"] += (world.folder / f"{member.name}.log").read_text().count("Traceback")
    posts = [message for channel in world.slack.channels.values() for message in channel.messages]
    counts["Slack streams left open"] = sum(post.streaming for post in posts)
    counts["Slack cards left open"] = sum(bool({"Approve", "Run again"} & {*post.buttons}) for post in posts)
    counts["model requests"] = len(world.model.requests)
    counts["model requests refused as illegal"] = len(world.model.refusals)
    return counts


def report(world):
    """True if every promise was kept."""
    failures = Counter(dict.fromkeys(PROMISES, 0))
    shown = 0
    for conversation in world.conversations:
        story = conversation.story
        promises = broken(story, world.effects(story.ticket))
        failures.update(promises)
        if promises and (shown := shown + 1) <= _STORIES_SHOWN:
            print(f"\nTicket {story.ticket}, {conversation.route}: {', '.join(promises)}.")
            print(f"  Decided: {[*story.decisions.values()]}. Ledger: {world.effects(story.ticket)}.")
            print(*(f"  > {post.text[:100]!r}" for post in story.posts), sep="\n")
    for title, counts in (("Injected", world.injected), ("Seen", observations(world)), ("Broken", failures)):
        print(f"\n{title}", *(f"{count:8,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    return not failures.total()


async def main(options):
    logging.getLogger("aiohttp.server").disabled = True  # Each kill cuts off some requests to the stand-ins.
    folder, began = Path(tempfile.mkdtemp(prefix="sayso-chaos-")), time.monotonic()
    print(f"Logs and data are in {folder}.", flush=True)
    async with World(folder, options) as world:
        await world.run(faults_in(options))
        passed = report(world)
    print(f"\nSeed {options.seed} {'passed' if passed else 'FAILED'} in {time.monotonic() - began:.0f} s.")
    if passed and not options.keep:
        shutil.rmtree(folder)
    return passed


if __name__ == "__main__":
    sys.exit(not asyncio.run(main(read_options())))
