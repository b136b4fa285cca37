import pytest
from hypothesis import given
from hypothesis import strategies as st

from sayso.channels.votes import Vote, read_decision, read_vote
from sayso.core.approvals.requests import Policy, Request
from tests.bot.channels import vote_samples as samples

FOOTER = (
    "CONFIDENTIALITY NOTICE: This email is confidential and may be privileged. If you are not the\n"
    "intended recipient, do not read it. Please notify the sender and delete it."
)
GREETINGS = ["", "Hi,\n", "Hello Sayso,\n\n", "Good morning team\n", "Hi, ", "Thanks!\n"]
WORDS = [
    "approve",
    "Approved.",
    "YES!",
    "*Approve*",
    "I approve",
    "Yes, approved",
    "Yes please",
    "Approved 👍",
]
CLOSINGS = [
    "",
    ", thanks!",
    ". Thanks, Dana",
    " - Dana",
    ", go ahead",
    "\n\nThanks for checking.\n",
    "\n\nSent from my iPhone",
    "\n\nGet Outlook for iOS<https://aka.ms/o0ukef>",
    "\n\nThanks and regards,\nDana Reyes\nHead of customer support | Acme, Inc.\nM: +1 (555) 010-0199",
    "\n\nBest,\nDana Reyes (she/her)\n12 High St."
    "\ndana@example.com<mailto:dana@example.com>\n[cid:image1.png]",
    "\n\n-- \nDana Reyes, CFO\nShipping made simple.\nhttps://example.com/?from=mail",
    f"\n\nDana\n\n{FOOTER}",
    f"\n________\n{FOOTER}",
    "\n\nThis e-mail and any files sent with it are intended solely for the"
    " addressee. Acme Inc. does not accept\n"
    "orders by e-mail. If you received it in error, delete it.\n"
    "\nAcme Ltd is registered in England, no. 123.",
]
DOUBTS = [
    "but only half",
    "if Sam agrees",
    "Not yet",
    "Is that right?",
    "Wait",
    "Tomorrow",
    "Make it 50",
    "Max 50",
    "Actually, no.",
    "PS use store credit",
    "as long as the parcel comes back",
    "Subject To Legal Review",
    "USE STORE CREDIT",
    "Nur wenn Sam zustimmt",
    "On 2027-01-05",
    "reject",
    "$50",
    "👎",
    "Thanks for nothing",
    "This email is confidential, so do not pay until Friday.",
    "[The rest was cut: it is too long.]",
]


@pytest.mark.parametrize("closing", CLOSINGS)
def test_ordinary_ways_to_approve(closing):
    texts = [greeting + word + closing for greeting in GREETINGS for word in WORDS]
    assert [text for text in texts if read_vote(text) != Vote("approve")] == []


def test_a_footer_or_a_banner_that_speaks_of_the_mail_does_not_spoil_a_vote():
    texts = [f"Approved\n\n{footer}" for footer in samples.FOOTERS]
    texts += [f"{banner}{gap}Approve" for banner in samples.BANNERS for gap in ("\n", "\n\n")]
    assert [text for text in texts if read_vote(text, sender_name="Dana Lee") != Vote("approve")] == []


@pytest.mark.parametrize("condition", samples.CONDITIONS)
def test_a_condition_is_no_footer_wherever_it_stands(condition):
    texts = [f"Approved{gap}{condition}" for gap in ("\n", "\n\n", ", ", "\n\nDana\n\n")]
    texts += [f"Approved\n\n{samples.SIGNATURE}\n\nP.S. {condition}"]
    texts += [f"Approved\n\n{condition}\n{footer}" for footer in samples.FOOTERS]
    texts += [f"{banner}\n{condition}\n\nApproved" for banner in ["", *samples.BANNERS]]
    assert [text for text in texts if read_vote(text, sender_name="Dana Lee").decision == "approve"] == []


@pytest.mark.parametrize("signature", [samples.SIGNATURE, "Thanks,\nLee, Dana"])
def test_below_a_full_signature_any_footer_is_passed_over(signature):
    texts = [f"Approved\n\n{signature}\n\n{footer}" for footer in samples.UNFORESEEN]
    assert [text for text in texts if read_vote(text, sender_name="Dana Lee") != Vote("approve")] == []


@pytest.mark.parametrize("doubt", [*DOUBTS, "if finance agrees", "If finance agrees.", "Only 20, please"])
def test_a_doubt_below_a_full_signature_is_no_footer(doubt):
    below = [doubt, f"{samples.UNFORESEEN[0]}\n{doubt}", f"{doubt}\n\n{FOOTER}"]
    texts = [f"Approved\n\n{samples.SIGNATURE}{gap}{text}" for text in below for gap in ("\n", "\n\n")]
    assert [text for text in texts if read_vote(text, sender_name="Dana Lee").decision == "approve"] == []


@pytest.mark.parametrize("doubt", DOUBTS)
def test_a_doubt_anywhere_is_no_approval(doubt):
    texts = [f"Approve{closing}{gap}{doubt}" for closing in CLOSINGS for gap in (" ", ", ", "\n", "\n\n")]
    texts += [f"{doubt}\nApprove", f"Approve\n{doubt}\n{FOOTER}", f"Hi {doubt},\nApprove"]
    assert [text for text in texts if read_vote(text).decision == "approve"] == []


@pytest.mark.parametrize(
    "text",
    [
        *(
            "",
            "👍",
            "✅",
            "ok",
            "Thanks",
            "Hi",
            "approve?",
            "Yes\uff1f",
            "Yesterday",
            "approval",
            "disapprove",
        ),
        *("Not approved", "I don't approve", "I can't say yes", "Yes and no", "~~approve~~", "> approve"),
        *(
            "Approve Alice",
            "Approve 2",
            "Approved by Sam",
            "approve/reject",
            "Yes, I got your mail",
            "Yes 🙄",
        ),
        *(
            "No problem",
            "No worries!",
            "No, go ahead",
            "No, that's fine",
            "no-brainer",
            "Nobody asked",
            "No?",
        ),
        *("Reject?", "Reject if it is over 50", "Reject\nApprove", "No, approve", "No. Problem solved"),
        *("Yes\n只有经理同意才行", "Approve\nDana\nstore credit would be better", "Yes\nNo", "Yes\n50"),
    ],
)
def test_anything_else_is_unclear(text):
    assert read_vote(text) == Vote("unclear")


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("No", ""),
        ("no thanks", ""),
        ("REJECTED.", ""),
        ("No, too expensive", "too expensive"),
        ("No - that is not ok", "that is not ok"),
        ("Reject: finance has not approved it", "finance has not approved it"),
        ("reject duplicate order", "duplicate order"),
        ("Reject. Why so high?", "Why so high?"),
        ("Hi,\n\nNo.\nWe paid this\nlast week.\n\nThanks,\nDana", "We paid this last week."),
        (f"Reject\n\n{FOOTER}", ""),
        (f"No\n\n{FOOTER}", ""),
    ],
)
def test_a_rejection_carries_its_reason(text, reason):
    assert read_vote(text) == Vote("reject", reason)


@pytest.mark.parametrize(
    ("text", "decision"),
    [
        ("Approve", "approve"),
        ("Reject: $45 is too much", "reject"),
        *((f"Approve{rows}", "unclear") for rows in (" 1 and 2", ", 1-3", "\n\n2", " all but the last")),
        *(
            (f"Reject{rows}", "unclear")
            for rows in (" 3", ": row 3", " the last one", " Sam's, pay the rest")
        ),
    ],
)
def test_a_word_decides_a_whole_batch_and_never_some_of_its_rows(text, decision):
    batch = Request(id="r", kind="approval", policy=Policy(by=("U1",), batch=True))
    assert read_decision(text, batch)[0] == decision


@pytest.mark.parametrize("phrase", ["best regards ", "approve this request "])
def test_repeated_phrases_do_not_stall_the_reading(phrase):
    assert read_vote(f"Yes\n{phrase * 100}?") == Vote("unclear")


@pytest.mark.parametrize("name", ["dana", "田中太郎"])
def test_the_senders_own_name_is_a_signature(name):
    assert read_vote(f"yes\n\n{name}") == Vote("unclear")
    assert read_vote(f"yes\n\n{name}", sender_name=name.title()) == Vote("approve")


@given(st.text(), st.sampled_from(["", "yes", "no", "Hi"]))
def test_nothing_approves_without_the_word(text, opening):
    assert read_vote(opening + text).decision in ("approve", "reject", "unclear")
    assert read_vote(text.replace("y", "").replace("Y", "").replace("v", "").replace("V", "")) != Vote(
        "approve"
    )


@given(
    st.sampled_from(WORDS),
    st.sampled_from(CLOSINGS),
    st.lists(st.text("abcXYZ .,\n-", max_size=20), min_size=2, max_size=2),
    st.sampled_from(["?", "not", "if", "Unless", "don't", "ONLY", "but", "until"]),
)
def test_a_hedge_amid_any_text_is_no_approval(word, closing, noise, hedge):
    assert read_vote(f"{word}{closing}\n\n{noise[0]} {hedge} {noise[1]}") == Vote("unclear")
