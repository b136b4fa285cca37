"""The policies, with real processes that are killed. On Redis there are two workers.

Leases are long, so that a busy machine ends none. The test moves the deployment's clock instead.
"""

import asyncio
import os
import shutil
from pathlib import Path
from typing import NamedTuple

from tests.support.model_server import Call
from tests.support.workspace import Conversation, leave_out, told

LEASE = 60
PATIENCE = 90


class Effect(NamedTuple):
    name: str
    subject: str
    pid: str


class Operations:
    """A deployment of `policies_app`, and its model."""

    def __init__(self, deployment):
        self.deployment, self.slack, self.workers, self.keeps_pinging = deployment, deployment.slack, {}, True
        shutil.copy(Path(__file__).with_name("policies_app.py"), deployment.folder / "app.py")
        self._clock, self._effects = deployment.folder / "ahead", deployment.folder / "effects"
        self._clock.touch()
        self._effects.touch()
        generous = dict.fromkeys(["SAYSO_MESSAGES_PER_MINUTE", "SAYSO_STEPS", "SAYSO_USD"], "10000")
        deployment.env |= {"SAYSO_LEASE": str(LEASE), **generous}
        deployment.model.brain = self._brain

    def _brain(self, messages):
        asked = next(message for message in messages if message.role == "user")
        *_, verb, subject = asked.text.split()
        made = sum(message.role == "tool" for message in messages)
        match verb, made:
            case "refund", 0:
                return Call("refund", ticket=int(subject), customer="Acme", amount=45)
            case "restart", 0:
                return Call("restart", host=subject)
            case "ping", _ if self.keeps_pinging:
                return Call("ping", host=subject)
            case "credit", _ if made < int(subject):
                return [Call("credit", account=made + row) for row in range(1, 51)]
            case "pay", 0:
                return Call("pay", amount=int(subject))
            case "grant", 0:
                return Call("grant", who=subject)
            case "grant", 1:  # This waits for approval, so that there is a run to stop.
                return Call("restart", host="never")
        return "Finished."

    async def start_workers(self):
        role, wanted = ("worker", 2) if self.deployment.redis else ("all", 1)
        started = await asyncio.gather(
            *(self.deployment.start(role) for _ in range(wanted - len(self.workers)))
        )
        self.workers |= {str(worker.pid): worker for worker in started}

    async def kill(self, *pids):
        for pid in pids:
            await self.deployment.kill(self.workers.pop(pid))
        await self.until(lambda: self.deployment.redis or not self.slack.connected)

    def advance(self, seconds):
        os.truncate(self._clock, self._clock.stat().st_size + seconds)

    def effects(self, name=None):
        every = (Effect(*line.split()) for line in self._effects.read_text().splitlines())
        return [effect for effect in every if name in (None, effect.name)]

    async def ask(self, *texts):
        return await asyncio.gather(*(Conversation.start(self.slack, text) for text in texts))

    async def approve(self, talks):
        cards = [await talk.card(timeout=PATIENCE) for talk in talks]
        await asyncio.gather(*(self.slack.click("ULEAD", card, "Approve") for card in cards))

    async def until(self, condition):
        """Look now and then, since reading fifty threads at each change costs more than making them."""
        for _ in range(PATIENCE * 10):
            if found := condition():
                return found
            await asyncio.sleep(0.1)
        return await self.slack.until(condition, 0)

    async def all_show(self, talks, text):
        await self.until(lambda: len(showing(talks, text)) == len(talks))


def showing(talks, text):
    return [talk for talk in talks if any(text in post.shown for post in talk.posts)]


async def test_the_policies_hold_through_kills(deployment):
    """One deployment serves them all, since starting it takes longer than any of them."""
    ops = Operations(deployment)
    await asyncio.gather(ops.start_workers(), *([deployment.start("web")] if deployment.redis else []))

    asking = await four_of_fifty_refunds_run_unasked(ops)
    await approvals_do_not_pass_the_hard_limit(ops, asking[:10])

    staged, batch = await pass_the_first_stage(ops), await approve_half_of_200_rows(ops)
    grants = await grant_and_stop(ops)
    pinging, approved, before = await halt_while_every_worker_acts(ops)
    await grants_are_taken_back_after_a_kill(ops, *grants)
    assert [effect[:2] for effect in ops.effects()[before:]] == [("revoke", "sam")]

    ops.keeps_pinging = False
    await deployment.cli("halt", "--lift")
    await ops.all_show([*pinging, *approved], "Finished.")
    assert sorted(effect.subject for effect in ops.effects("restart")) == ["early", "late"]
    assert len(ops.effects()[before:]) == len(pinging) + len(approved) + 1
    assert (len(ops.effects("revoke")), len(ops.effects("refund"))) == (1, 6)

    await nobody_votes_twice_and_an_edit_starts_again(ops, staged)
    await exactly_the_rows_not_left_out_run(ops, batch)


async def four_of_fifty_refunds_run_unasked(ops):
    """A worker is killed inside a refund, which is then in doubt. Returns the conversations that ask."""
    with ops.deployment.tool_held():
        talks = await ops.ask(*(f"refund {ticket}" for ticket in range(50)))
        first, *_ = await ops.until(lambda: len(refunds := ops.effects("refund")) >= 4 and refunds)
        await ops.kill(first.pid)
    ops.advance(LEASE)
    await ops.start_workers()
    await ops.slack.redeliver()  # On a busy machine, the kill can come before an acknowledgement.

    await talks[int(first.subject)].card("It happened", PATIENCE)
    over = "This would exceed the limit of 200 in amount per day for customer Acme: 180 used"
    asking = await ops.until(lambda: len(found := showing(talks, over)) >= 46 and found)
    paid = [talks[int(effect.subject)] for effect in ops.effects("refund")]
    assert (len(paid), len(asking), {*paid, *asking}) == (4, 46, set(talks))
    return asking


async def approvals_do_not_pass_the_hard_limit(ops, talks):
    """There is room for six refunds, and the one in doubt is among them."""
    await ops.approve(talks)
    await ops.all_show(talks, "Finished.")
    await ops.until(lambda: len(showing(talks, "would exceed the hard limit of 300")) == len(talks) - 2)
    assert len(ops.effects("refund")) == 6


async def grant_and_stop(ops):
    talks = await ops.ask("grant sam", "grant locked")
    await ops.approve(talks)
    await ops.all_show(talks, "Host: never")
    await asyncio.gather(*(talk.say("stop") for talk in talks))
    await ops.all_show(talks, "Stopped.")
    assert (len(ops.effects("grant")), ops.effects("revoke")) == (2, [])
    return talks


async def halt_while_every_worker_acts(ops):
    """Return the conversations that are held, and how many effects there were when the command returned."""
    early, pinging = await ops.ask("restart early"), []
    while {effect.pid for effect in ops.effects("ping")} != ops.workers.keys():
        host = str(len(pinging))
        pinging += await ops.ask(f"ping {host}")
        await ops.until(lambda host=host: any(effect.subject == host for effect in ops.effects("ping")))

    await ops.deployment.cli("halt", "--reason", "Bad data")
    before = len(ops.effects())

    approved = [*early, *await ops.ask("restart late")]
    await ops.approve(approved)
    await ops.all_show([*pinging, *approved], "has halted all actions: Bad data")
    return pinging, approved, before


async def grants_are_taken_back_after_a_kill(ops, sam, locked):
    await ops.kill(*ops.workers)
    ops.advance(2 * 3600)
    await ops.start_workers()
    await sam.shows("I have undone grant, as planned.", PATIENCE)
    card = await locked.card("Run again", PATIENCE)
    assert "that failed: The directory is locked." in card.shown


async def pass_the_first_stage(ops):
    (talk,) = await ops.ask("pay 900")
    await ops.approve([talk])
    await talk.shows("Stage 2 of 2", PATIENCE)
    return talk


async def nobody_votes_twice_and_an_edit_starts_again(ops, talk):
    """Every worker that saw the first stage has been killed since."""

    async def stage(number, amount=900):
        def is_open(post):
            words = f"Stage {number} of 2", f"Amount: {amount}"
            return "Approve" in post.buttons and all(each in post.shown for each in words)

        return await ops.until(lambda: next(filter(is_open, talk.posts), None))

    await ops.slack.click("ULEAD", await stage(2), "Approve")
    await told(ops.slack, "ULEAD", "You approved an earlier stage")
    await ops.slack.click("ULEAD2", await stage(2), "Edit")
    assert await ops.slack.submit("ULEAD2", amount="9000")
    for number, voter in enumerate(["ULEAD", "ULEAD2"], 1):
        card = await stage(number, 9000)
        assert ops.effects("pay") == []
        await ops.slack.click(voter, card, "Approve")
    await talk.shows("Finished.", PATIENCE)
    assert [effect.subject for effect in ops.effects("pay")] == ["9000"]


async def decide_card(ops, talk, number, *left_out):
    """Decide the card of the model's reply with this number, which has 50 rows."""
    card = await ops.until(lambda: talk.posts[number - 1 :] and talk.posts[number - 1])
    assert await (
        leave_out(ops.slack, card, *left_out) if left_out else ops.slack.click("ULEAD", card, "Approve all")
    )


async def approve_half_of_200_rows(ops):
    (talk,) = await ops.ask("credit 200")
    await decide_card(ops, talk, 1, 1, 37)
    await decide_card(ops, talk, 2)
    await ops.until(lambda: talk.posts[2:])
    return talk


async def exactly_the_rows_not_left_out_run(ops, talk):
    await decide_card(ops, talk, 3, 50)
    await decide_card(ops, talk, 4)
    await talk.shows("Finished.", PATIENCE)
    credited = [int(effect.subject) for effect in ops.effects("credit")]
    assert credited == [account for account in range(1, 201) if account not in (1, 37, 150)]
    assert [call.error for call in ops.slack.calls if call.error not in (None, "", "ratelimited")] == []
