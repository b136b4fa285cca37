"""A batch's card, through the real adapter and against a stand-in that holds it to Slack's limits."""

import pytest

from sayso import Agent, Approval, ToolError, tool
from tests.support.model_server import Call
from tests.support.workspace import Conversation, leave_out


@pytest.fixture
def refunds(start, slack, model):
    """Start a bot whose model asks for each of `replies`. Return it, its thread and what was paid."""

    async def run(*replies, approval=None, **options):
        paid, waiting = [], iter(replies)

        @tool(approval=Approval(by=["ULEAD", "ULEAD2"], batch=True, **(approval or {})), **options)
        async def refund(customer: str, amount: int, reason: str | dict = "Outage") -> None:
            if customer == "closed":
                raise ToolError("The account is closed.")
            paid.append((customer, amount))

        model.brain = lambda seen: [Call("refund", **row) for row in next(waiting, ())] or "All over."
        bot = await start(Agent("shop", tools=[refund]))
        talk = await Conversation.start(slack, "refund them")
        await bot.settle()
        return bot, talk, paid

    return run


def rows(*customers):
    return [{"customer": customer, "amount": 10 * number} for number, customer in enumerate(customers, 1)]


async def all_pages(slack, card):
    await slack.click("ULEAD", card, "Show all")
    shown = slack.modal("ULEAD").shown
    while "Next" in slack.modal("ULEAD").buttons:
        await slack.click("ULEAD", slack.modal("ULEAD"), "Next")
        shown += slack.modal("ULEAD").shown
    slack.dismiss("ULEAD")
    return shown


async def test_full_cards_fit_with_every_row_in_reach_and_are_seldom_redrawn(refunds, slack):
    everyone = [{"customer": f"customer-{n}@example.com", "amount": n} for n in range(1, 101)]
    replies = [everyone[start : start + 50] for start in (0, 50)]
    bot, talk, paid = await refunds(*replies, title="Refund ${amount} to {customer}")
    for reply, left_out in zip(replies, [(1, 37), (50,)], strict=True):
        card = await talk.card("Approve all")
        whole = await all_pages(slack, card)
        assert all(row["customer"] in whole for row in reply)
        assert await (
            leave_out(slack, card, *left_out) if left_out else slack.click("ULEAD", card, "Approve all")
        )
        await bot.settle()
    assert paid == [(row["customer"], row["amount"]) for row in everyone if row["amount"] not in (1, 37, 100)]
    first, *_, last = talk.posts
    assert (len(talk.posts), last.shown) == (3, "All over.")
    assert first.shown.startswith("✅ Approved: Refund (48 rows, amount 1,237 in all)")
    assert all(words in first.shown for words in ("48 done, 2 left out.", "Rows 1 and 37: Left out by Lead."))
    assert "Customer · Amount · State\ncustomer-1@example.com · 1 · Left out\n" in first.shown
    assert [call.method for call in slack.calls if call.error] == []
    assert sum(call.method == "chat.update" for call in slack.calls) <= 2 * len(replies)


async def test_a_batch_reads_as_a_table_and_names_the_row_that_failed(refunds, slack):
    bot, talk, _ = await refunds(rows("ann", "closed", "bob"))
    card = await talk.card("Approve all")
    assert card.shown.splitlines()[:9] == [
        "⏳ Refund (3 rows, amount 60 in all)",
        "Approval needed · refund",
        "Amount in total: 60",
        "Reason: Outage  ← the default",
        "Rows: ← Customer: written by the model · Amount: written by the model",
        "#  Customer  Amount",
        "1  ann           10",
        "2  closed        20",
        "3  bob           30",
    ]
    assert (await leave_out(slack, card), list(slack.modal("ULEAD").errors)) == (False, ["rows0"])
    slack.dismiss("ULEAD")
    await slack.click("ULEAD", card, "Approve all")
    await bot.settle()
    assert card.shown.startswith("⚠️ Not all done: Refund")
    assert all(words in card.shown for words in ("2 done, 1 failed.", "20  Failed", "Row 2: ", "is closed."))


async def test_a_second_approver_sees_what_the_first_left_out(refunds, slack):
    bot, talk, paid = await refunds(rows("ann", "bob", "cy"), approval={"quorum": 2})
    card = await talk.card("Approve all")
    assert await leave_out(slack, card, 1)
    await bot.settle()
    assert all(words in card.shown for words in ("(2 rows, amount 50", "10  Left out", "1 of 2 approvals."))
    await slack.click("ULEAD2", card, "Approve all")
    await bot.settle()
    assert paid == [("bob", 20), ("cy", 30)]


async def test_one_row_is_edited_or_undone_under_show_all(refunds, slack):
    undone = []
    options = {"approval": {"editable": ["amount"]}, "undo": lambda customer: undone.append(customer)}
    bot, talk, paid = await refunds(rows("ann", "bob", "cy"), undo_after="2h", **options)
    card = await talk.card("Approve all")
    await slack.click("ULEAD", card, "Show all")
    await slack.click("ULEAD", slack.modal("ULEAD"), "Edit", nth=2)
    assert await slack.submit("ULEAD", amount="5")
    await bot.settle()
    for each, label in ((card, "Approve all"), (await talk.card(), "Approve")):
        await slack.click("ULEAD", each, label)
        await bot.settle()
    await slack.click("ULEAD", card, "Show all")
    await slack.click("ULEAD", slack.modal("ULEAD"), "Undo now", nth=1)
    await bot.settle()
    assert (paid, undone) == ([("ann", 10), ("bob", 20), ("cy", 5)], ["bob"])
    assert "1 done, 1 undone, 1 edited." in card.shown


async def test_rows_that_are_huge_or_nested_still_fit_and_can_all_be_read(refunds, slack):
    huge = [{"customer": f"{n}{'語' * 900}", "amount": n, "reason": {"why": f"end{n}\n!"}} for n in range(50)]
    _, talk, _ = await refunds(huge)
    card = await talk.card("Approve all")
    whole = await all_pages(slack, card)
    assert (whole.count("語"), all(f"end{n}\n" in whole for n in range(50))) == (45_000, True)
    assert await leave_out(slack, card, 50)
    assert [call.method for call in slack.calls if call.error] == []
