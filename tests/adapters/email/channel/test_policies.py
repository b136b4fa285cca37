"""Titles, limits, stages, batches, undo and the halt, for people who have only their mailbox."""

import asyncio

import pytest
from pydantic import BaseModel, Field

from sayso import Agent, Approval, Limit, ToolError, tool
from sayso.adapters.email.parsing.html_text import html_to_text
from sayso.runtime import halting
from sayso.runtime.direct import ADMIN
from sayso.store.threads import current
from tests.support import mail_client
from tests.support.model_server import Call
from tests.support.office import CUSTOMER, DIRECTOR, MANAGER, STAFF, signed
from tests.support.shop import shop
from tests.support.workspace import Conversation, brain

LEAD = "lead@example.com"
"""The verified address on the Slack profile of ULEAD."""


class Till:
    """A coupon tool that keeps count of what it gave, and of what it took back."""

    def __init__(self, desk):
        self.desk, self.given, self.undone = desk, [], []

    async def open(self, *, imap=False, tool=None, **policy):
        approval = Approval(**{"when": lambda amount: amount > 10, "by": [MANAGER], **policy})
        options = {"title": "Give ${amount:g}", "public": True, "undo": self.take_back, **(tool or {})}
        await self.desk.start(shop(self.given.append, approval=approval, **options), imap=imap)

    def take_back(self, amount):
        self.undone.append(amount)

    def gives(self, *amounts):
        calls = [Call("coupon", amount=amount) for amount in amounts]
        self.desk.model.brain = lambda seen: calls if len(seen) == 2 else brain(seen)

    async def asked(self, text="a $20 coupon", *, to=MANAGER):
        self.talk = await Conversation.start(self.desk.slack, text)
        await self.desk.bot.settle()
        return next(iter(self.desk.sink.to(to)), None)


@pytest.fixture
def till(desk):
    return Till(desk)


def both_parts_say(mail, *phrases):
    parts = [" ".join(part.split()) for part in (mail.text, html_to_text(mail.html))]
    return [phrase for phrase in phrases for part in parts if phrase not in part] == []


async def over_imap(desk, raw):
    """Put a mail in the bot's mailbox, and wait until it has had its effect."""
    store, cursor = desk.bot.runtime.store, f"email:cursor:{desk.address}"
    async with asyncio.timeout(20):
        while not (before := await store.get(cursor)):  # Mail from before the first start is left alone.
            await asyncio.sleep(0.01)
        desk.mailbox.deliver(raw)
        while await store.get(cursor) == before:
            await asyncio.sleep(0.01)
    await desk.bot.settle()


async def click(desk, card, label, *, by="ULEAD"):
    await desk.slack.click(by, card, label)
    await desk.bot.settle()


async def test_a_request_says_which_limit_asked(till):
    await till.open(when=False, limits=[Limit(10, of="amount", per="1d")])
    assert both_parts_say(await till.asked(), "limit of 10 in amount per day")


async def test_a_request_says_what_it_does_and_what_follows(desk, till):
    await till.open(then=[Approval(by=[DIRECTOR])], tool={"undo_after": "2h"})
    request = await till.asked()
    assert request.message["Subject"].startswith("Approval needed: Give $20 [")
    assert request.text.startswith("Give $20\nApproval needed · Stage 1 of 2 · coupon\n\nAmount: 20\n")
    assert both_parts_say(request, f"also need {DIRECTOR}", "undone after 2 hours")
    await desk.post(desk.answer(request, "Approve"))
    assert both_parts_say(desk.sink.to(DIRECTOR)[0], "Stage 2 of 2", f"Already approved by {MANAGER}.")
    assert both_parts_say(desk.sink.to(MANAGER)[1], "Stage 1 approved: Give $20", f"goes on to {DIRECTOR}")


async def test_a_title_can_neither_add_markup_nor_crowd_out_the_token(desk, till):
    title = "<b>Pay</b> " + f"{'a' * 26} " * 9
    await desk.start(
        shop(till.given.append, title=title, approval=Approval(by=[MANAGER])),
        env={"EMAIL_PLUS_ADDRESSING": "false"},
    )
    request = await till.asked()
    assert "&lt;b&gt;Pay" in request.html
    await desk.post(signed(mail_client.press(request.raw, "Approve"), MANAGER))
    assert till.given == [20]


class Line(BaseModel):
    sku: str = Field(description="As in the catalogue.")
    size: str = "L"
    colour: str = "red"
    amount: int = 40


@pytest.mark.parametrize("client", ["gmail", "outlook", "html", "outlook-html"])
async def test_nested_arguments_are_shown_whole_as_text_and_known_again_in_a_reply(desk, till, client):
    @tool(approval=Approval(by=[MANAGER]))
    def order(gift: Line, lines: list[Line], note: str) -> None:
        till.given.append(len(lines))

    lines = [{"sku": f"S{number}"} for number in range(60)]
    call = Call("order", gift={"sku": "G"}, lines=lines, note="**a** <b>\nAmount: 1\u202e")
    desk.model.brain = lambda seen: call if len(seen) == 2 else brain(seen)
    await desk.start(Agent("shop", tools=[order]))
    request = await till.asked()
    assert both_parts_say(request, "SKU: S59", "2,400", "**a** <b>", "Amount: 1\\u202e")
    assert "<b>\n  | Amount: 1" in request.text
    await desk.post(desk.answer(request, "Approve", client=client))
    assert till.given == [60]


async def test_a_draft_is_rendered_with_its_links_in_sight(desk):
    desk.model.brain = lambda seen: "It is **late**. [Track it](https://example.com/t) <img src=x>"
    await desk.start(env={"EMAIL_DRAFT_APPROVERS": MANAGER})
    (request,) = await desk.post(desk.letter("Where is it?"))
    assert "<strong>late</strong>. [Track it](https://example.com/t) &lt;img src=x&gt;" in request.html


async def test_whoever_approved_in_slack_cannot_approve_the_next_stage_by_mail(desk, till):
    desk.slack.add_user("ULEAD", "Lead", email=LEAD.title())
    await till.open(imap=True, by=["ULEAD"], then=[Approval(by=[LEAD, MANAGER])])
    await till.asked()
    await click(desk, await till.talk.card(), "Approve")
    (request,) = desk.sink.mails
    assert request.recipients == [MANAGER]
    await over_imap(desk, desk.answer(request, "Approve", sender=LEAD))
    await click(desk, await till.talk.card(), "Approve")
    assert till.given == []
    await over_imap(desk, desk.answer(request, "Approve"))
    assert till.given == [20]


async def test_the_mail_of_one_stage_does_not_decide_the_next(desk, till):
    await till.open(imap=True, by=[LEAD], then=[Approval(by=[LEAD, MANAGER])])
    request = await till.asked(to=LEAD)
    await click(desk, await till.talk.card(), "Approve")
    await over_imap(desk, desk.answer(request, "Approve"))
    assert ("That stage was already approved" in desk.sink.to(LEAD)[-1].text, till.given) == (True, [])


async def test_whoever_approved_by_mail_cannot_approve_the_next_stage_in_slack(desk, till):
    await till.open(imap=True, by=[LEAD], then=[Approval(by=["@leads"])])
    await over_imap(desk, desk.answer(await till.asked(to=LEAD), "Approve"))
    card = await till.talk.card()
    await click(desk, card, "Approve")
    assert ("approved an earlier stage" in desk.slack.ephemerals("ULEAD")[-1].shown, till.given) == (True, [])
    await click(desk, card, "Approve", by="ULEAD2")
    assert till.given == [20]


async def test_an_edit_at_the_last_stage_asks_the_first_again(desk, till):
    await till.open(imap=True, then=[Approval(by=["ULEAD"], editable=["amount"])])
    first = await till.asked()
    await over_imap(desk, desk.answer(first, "Approve"))
    await click(desk, await till.talk.card("Edit"), "Edit")
    assert await desk.slack.submit("ULEAD", amount="900")
    await desk.bot.settle()
    again = desk.sink.to(MANAGER)[-1]
    assert both_parts_say(
        again, "Give $900", "Stage 1 of 2", "Change to Amount: Was: 20 Now: 900", "Edited by Lead."
    )
    await over_imap(desk, desk.answer(first, "Approved"))
    await click(desk, await till.talk.card(), "Approve")
    assert till.given == []
    await over_imap(desk, desk.answer(again, "Approve"))
    await click(desk, await till.talk.card(), "Approve")
    assert till.given == [900]


@pytest.mark.parametrize("client", ["outlook", "outlook-html"])
async def test_a_batch_is_one_mail_and_runs_all_but_the_rows_that_are_left_out(desk, till, client):
    till.gives(*range(11, 19))
    await till.open(batch=True)
    request = await till.asked()
    assert desk.sink.mails == [request]
    assert request.message["Subject"].startswith("Approval needed: Coupon (8 rows, amount 116 in all)")
    assert all(f"  {number}. Amount: {number + 10}\n" in request.text for number in range(1, 9))
    assert all(f"\n{number} {number + 10}\n" in html_to_text(request.html) for number in range(1, 9))
    for unclear in ("Approve except 3, 70", "Approve except the big one"):
        (told,) = await desk.post(desk.answer(request, unclear, client=client))
        assert both_parts_say(told, "nothing has changed", '"Approve except 1, 2"')
    (told,) = await desk.post(desk.answer(request, "Approve except 3, 7\n\nThanks", client=client))
    assert till.given == [amount for amount in range(11, 19) if amount not in (13, 17)]
    assert both_parts_say(told, f"Rows 3 and 7: Left out by {MANAGER}.")
    assert told.message["Subject"] == f"Re: {request.message['Subject']}"


@pytest.mark.parametrize(
    ("label", "given"), [("Approve all", [11, 12]), ("Leave some out", []), ("Reject all", [])]
)
async def test_the_buttons_of_a_batch(desk, till, label, given):
    till.gives(11, 12)
    await till.open(batch=True)
    pressed = mail_client.press((await till.asked()).raw, label, edit="{}\nDesk 2, not Fridays")
    (told,) = await desk.post(signed(pressed, MANAGER))
    is_open = bool((await current(desk.bot.runtime.store, till.talk.id)).approvals.open)
    assert (till.given, is_open, "could not read" in told.text) == (given, *[label == "Leave some out"] * 2)


async def test_rows_are_typed_into_the_prepared_reply(desk, till):
    till.gives(11, 12)
    await till.open(batch=True)
    pressed = mail_client.press((await till.asked()).raw, "Leave some out", edit="{}\nDesk 2, not Fridays")
    await desk.post(signed(pressed.replace(b"Approve except \r\n", b"Approve except 1\r\n"), MANAGER))
    assert till.given == [12]


async def test_a_quote_of_the_request_is_known_though_the_card_has_changed_since(desk, till):
    till.gives(11, 12, 13)
    await till.open(batch=True, by=[MANAGER, DIRECTOR], quorum=2)
    await desk.post(desk.answer(await till.asked(), "Approve except 1"))
    await desk.post(desk.answer(desk.sink.to(DIRECTOR)[0], "Approve except 3", client="outlook"))
    assert till.given == [12]


async def test_a_row_is_undone_by_its_number_and_the_timed_undos_of_the_rest_share_one_mail(desk, till):
    till.gives(11, 12, 13, 14)
    await till.open(batch=True, tool={"undo_after": "2h"})
    (outcome,) = await desk.post(desk.answer(await till.asked(), "Approve"))
    (told,) = await desk.post(desk.answer(outcome, "Undo 2"))
    assert (both_parts_say(told, "Row 2 (Give $12):", f"as {MANAGER} asked"), till.undone) == (True, [12])
    await desk.bot.settle(7300)
    (news,) = desk.sink.mails[3:]
    assert (news.text[:15], till.undone) == ("Undone: Coupon ", [12, 11, 13, 14])


@pytest.mark.parametrize("how", ["reply", "button"])
async def test_an_approver_runs_a_timed_undo_early_and_is_told_once(desk, till, how):
    await till.open(tool={"undo_after": "2h"})
    (outcome,) = await desk.post(desk.answer(await till.asked(), "Approve"))
    (told,) = await desk.post(mail_client.reply(outcome.raw, "Undo"))
    assert "could not verify" in told.text
    (told,) = await desk.post(desk.answer(outcome, "Undo it if it is unspent"))
    assert ("nothing was undone" in told.text, till.undone) == (True, [])
    await desk.post(desk.answer(outcome, "Undo", sender=DIRECTOR))
    assert till.undone == []

    label = "Undo now" if "Undo now:" in outcome.text else "Undo"
    pressed = signed(mail_client.press(outcome.raw, label, edit="{}\nNot on Fridays"), MANAGER)
    (told,) = await desk.post(pressed if how == "button" else desk.answer(outcome, "Please undo this."))
    assert (told.text[:17], till.undone) == ("Undone: Give $20\n", [20])
    (told,) = await desk.post(desk.answer(told, "undo"))
    await desk.bot.settle(7300)
    assert ("already been undone" in told.text, desk.sink.to(MANAGER)[-1], till.undone) == (True, told, [20])


async def test_an_undo_that_needs_approval_is_asked_by_mail_and_its_refusal_is_told(desk, till):
    await till.open()
    (outcome,) = await desk.post(desk.answer(await till.asked(), "Approve"))
    (request,) = await desk.post(desk.answer(outcome, "Undo"))
    assert request.message["Subject"].startswith("Approval needed: Undo: Give $20")
    sent = await desk.post(desk.answer(request, "Reject"))
    assert (sum("It was not undone" in mail.text for mail in sent), till.undone) == (1, [])


async def test_a_timed_undo_that_fails_reaches_its_approver_and_not_the_customer(desk, till):
    def take_back(amount):
        till.undone.append(amount)
        if len(till.undone) == 1:
            raise ToolError("The ledger is locked.")

    await till.open(tool={"undo": take_back, "undo_after": "2h"})
    await desk.post(desk.letter("a $20 coupon"))
    await desk.post(desk.answer(desk.sink.to(MANAGER)[0], "Approve"))
    before = len(desk.sink.mails)
    await desk.bot.settle(7300)
    (failed,) = desk.sink.mails[before:]
    assert (failed.recipients, failed.message["Subject"][:23]) == ([MANAGER], "Undo failed: Give $20 [")
    assert both_parts_say(failed, "The ledger is locked.", "Run again")
    sent = await desk.post(desk.answer(failed, "Run again"))
    assert (till.undone, {mail.recipients[0] for mail in sent}) == ([20, 20], {MANAGER})


async def test_an_approver_is_told_when_what_they_approved_did_not_run(desk, till):
    await till.open(limits=[Limit(30, of="amount", per="1d", hard=True)])
    for _ in range(2):
        await till.asked()
    for request in desk.sink.to(MANAGER):
        await desk.post(desk.answer(request, "Approve"))
    assert [mail.text[:11] for mail in desk.sink.mails if "limit of 30" in mail.text] == ["Did not run"]


async def test_a_member_gets_only_a_few_receipts_and_can_undo_from_one(desk, till):
    till.gives(*range(1, 9))
    await till.open()
    *receipts, _ = await desk.post(desk.letter("Eight, please", sender=STAFF))
    assert [mail.text.splitlines()[0] for mail in receipts] == [f"Done: Give ${n}" for n in (1, 2, 3)]
    assert ["no mail of their own" in mail.text for mail in receipts] == [False, False, True]

    (told,) = await desk.post(mail_client.reply(receipts[1].raw, "Undo"))
    assert ("could not verify" in told.text, till.undone) == (True, [])
    (told,) = await desk.post(desk.answer(receipts[1], "Undo", client="outlook"))
    assert (told.text.strip(), till.undone) == ('I have undone "Give $2".', [2])
    await desk.post(signed(mail_client.press(receipts[2].raw, "Undo"), STAFF))
    assert till.undone == [2, 3]
    (answer,) = await desk.post(desk.answer(receipts[0], "Where is my order?"))
    assert answer.text.strip() == "You said: Where is my order?"


async def test_an_outsider_gets_no_receipt_and_cannot_undo(desk, till):
    await till.open()
    (answer,) = await desk.post(desk.letter("a $5 coupon"))
    await desk.post(desk.answer(answer, "Undo"))
    assert (till.given, till.undone, "mailto" in answer.text) == ([5], [], False)


@pytest.mark.parametrize("sender", [STAFF, CUSTOMER])
async def test_a_held_thread_is_told_once_and_only_a_member_is_told_why(desk, till, sender):
    till.gives(1, 2, 3)
    await till.open(tool={"undo": None})
    await halting.halt(desk.bot.runtime, ADMIN, "A bad deploy", settle=0)
    (told,) = await desk.post(desk.letter("Three, please", sender=sender))
    await desk.bot.settle(3600)
    assert (desk.sink.mails, "A bad deploy" in told.text, till.given) == ([told], sender == STAFF, [])
    await halting.lift(desk.bot.runtime, ADMIN)
    await desk.bot.settle(60)
    await desk.bot.settle()
    assert (len(desk.sink.mails), till.given) == (2, [1, 2, 3])
