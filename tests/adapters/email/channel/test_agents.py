"""What tools and child agents send, by email."""

from sayso import Agent, Approval, File, tool
from tests.support.model_server import Call
from tests.support.office import STAFF
from tests.support.shop import shop
from tests.support.workspace import brain


def once(call):
    return lambda messages: messages[-1].text if messages[-1].role == "tool" else call


async def test_a_tools_file_is_attached_to_the_answer(desk):
    @tool(read_only=True)
    def report() -> File:
        """Make the report."""
        return File("late orders.csv", "id\nA1\n")

    desk.model.brain = once(Call("report"))
    await desk.start(Agent("a", tools=[report]))
    (answer,) = await desk.post(desk.letter("The report, please", sender=STAFF))
    (file,) = answer.message.iter_attachments()
    assert (file.get_filename(), file.get_payload(decode=True)) == ("late orders.csv", b"id\nA1\n")


async def test_a_childs_question_is_no_way_round_drafts(desk):
    def brain(messages):
        if messages[-1].role == "tool":
            return "Where shall it go?"
        if "Settle it" in messages[-1].text:
            return Call("ask_human", question="Where shall the $5,000 go?")
        return Call("clerk", task="Settle it")

    desk.model.brain = brain
    drafts = {"EMAIL_DRAFT_APPROVERS": "@leads", "EMAIL_DRAFT_POST_TO": "#leads"}
    await desk.start(Agent("a", tools=[Agent("clerk")]), env=drafts)
    assert [mail.text for mail in await desk.post(desk.letter("I want a refund"))] == []
    (card,) = desk.slack.messages("CLEADS")
    assert "Where shall it go?" in card.shown


async def test_a_childs_question_is_answered_by_reply(desk):
    def brain(messages):
        if "Which colour" in str([call.arguments for message in messages for call in message.calls]):
            return f"Painted {messages[-1].text}"
        if "Paint it" in messages[-1].text:
            return Call("ask_human", question="Which colour?")
        return messages[-1].text if len(messages) > 2 else Call("painter", task="Paint it")

    desk.model.brain = brain
    await desk.start(Agent("a", tools=[Agent("painter")]))
    (question,) = await desk.post(desk.letter("The shed needs work", sender=STAFF))
    assert "Which colour?" in question.text
    *_, answer = await desk.post(desk.answer(question, "Green"))
    assert "Painted" in answer.text
    assert "Green" in answer.text
    desk.model.brain = lambda messages: messages[-1].text
    (later,) = await desk.post(desk.answer(question, "One more thing"))
    assert "One more thing" in later.text


async def test_childrens_cards_follow_the_conversation_and_the_customer_is_held_once(desk):
    def delegating(messages):
        tasks = [Call("shop", task=f"a ${amount} coupon") for amount in (20, 30)]
        return tasks if "Both are late" in messages[-1].text else brain(messages)

    desk.model.brain = delegating
    await desk.start(
        Agent("front", tools=[shop(approval=Approval(by=["@leads"], post_to="#leads"), public=True)])
    )
    (holding,) = await desk.post(desk.letter("Both are late"))
    (card,) = desk.slack.messages("CLEADS")
    await desk.slack.click("ULEAD", card, "Reply")
    await desk.slack.submit("ULEAD", reply="Would fifteen do?")
    await desk.bot.settle()
    await desk.post(desk.answer(desk.sink.mails[-1], "That is enough"))
    assert "Would fifteen do?" in desk.heard
    assert card.shown.index("fifteen") < card.shown.index("enough")
    await desk.slack.click("ULEAD", card, "Approve")
    await desk.bot.settle()
    assert len(desk.slack.messages("CLEADS")) == 2
    assert [mail.text for mail in desk.sink.mails].count(holding.text) == 1


async def test_a_mail_is_answered_while_a_child_waits_for_someone_else(desk):
    def brain(messages):
        if "Where is A1" in messages[-1].text:
            return Call("tracker", task="Track it")
        if "Track it" in messages[-1].text:
            return Call("ask_human", question="Has it shipped?", to="@leads")
        return "At nine."

    desk.model.brain = brain
    await desk.start(Agent("a", tools=[Agent("tracker", may_ask=["@leads"])]))
    (holding,) = await desk.post(desk.letter("Where is A1?"))
    answers = await desk.post(desk.answer(holding, "And when do you open?"))
    assert [mail.text.strip() for mail in answers] == ["At nine."]


async def test_a_childs_action_is_undone_from_its_receipt(desk):
    def parent_or_child(messages):
        is_first = len(messages) == 2 and "$" not in messages[-1].text
        return Call("shop", task="Give $5") if is_first else brain(messages)

    undone, desk.model.brain = [], parent_or_child
    await desk.start(Agent("a", tools=[shop(undo=lambda amount: undone.append(amount))]))
    receipt, _ = await desk.post(desk.letter("A small coupon, please", sender=STAFF))
    (told,) = await desk.post(desk.answer(receipt, "Undo"))
    assert (told.recipients, told.text.strip(), undone) == ([STAFF], "I have undone coupon.", [5])
