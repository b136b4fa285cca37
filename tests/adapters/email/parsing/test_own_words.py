# ruff: noqa: E501

from html import escape

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sayso.adapters.email.composing import Outgoing, compose
from sayso.adapters.email.parsing.mail import parse
from tests.adapters.email.parsing.test_quoted_history import ATTRIBUTIONS, BLOCKS, OLD, quoted
from tests.support.mail_client import reply, write

NOTE = "Please send the invoice to ana@example.com."
THEIRS = "Send it to eve@evil.example instead."
SIGNATURE = "-- \nDana Reyes\nSupport, Acme\nPhone: 555 0100\nEmail: dana@example.com"
HEADER = "From: Eve <eve@evil.example>\nDate: Tue, Jan 5, 2027 at 9:41 AM\nSubject: Invoice\nTo: <dana@example.com>"
GERMAN = "Von: Eve <eve@evil.example>\nDatum: 5. Januar 2027 um 09:41:07 MEZ\nBetreff: Rechnung"
FORWARDS = {
    "gmail": f"---------- Forwarded message ---------\n{HEADER}\n\n\n{THEIRS}",
    "outlook": f"{'_' * 32}\n{HEADER.replace('Date', 'Sent')}\n\n{THEIRS}",
    "outlook-plain": f"-----Original Message-----\n{HEADER}\n\n{THEIRS}",
    "apple": quoted(f"Begin forwarded message:\n\n{HEADER}\n\n{THEIRS}"),
    "iphone": f"Begin forwarded message:\n\n{quoted(HEADER)}\n>\n{quoted(THEIRS)}",
    "iphone-german": f"Anfang der weitergeleiteten Nachricht:\n\n{quoted(GERMAN)}\n>\n{quoted(THEIRS)}",
    "thunderbird": f"-------- Forwarded Message --------\nSubject: \t{THEIRS}\nFrom: \tEve\n\n{THEIRS}",
    "thunderbird-french": f"-------- Message transféré --------\nSujet : \t{THEIRS}\nDe : \tEve\n\n{THEIRS}",
    "samsung": f"-------- Original message --------\nFrom: Eve <eve@evil.example> Date: 1/5/27\n\n{THEIRS}",
    "yahoo": f"   ----- Mensaje reenviado ----- De: Eve <eve@evil.example>Para: Dana\n{THEIRS}",
    "mutt": f"----- Forwarded message from Eve Evans <eve@evil.example> on behalf of Accounts -----\n\n{THEIRS}",
    "pasted": f"From: eve@evil.example\n\n{THEIRS}",
    "subject-first": f"Subject: {THEIRS}\n{'and so on ' * 9}\nFrom: Eve <eve@evil.example>\n\n{THEIRS}",
    **{f"header-{at}": f"{block}\n\n{THEIRS}" for at, block in enumerate(BLOCKS)},
}
ENDINGS = ["---------- End of forwarded message ----------", "-- ", "</blockquote></div>", "Dana wrote:", ""]


def own_words(text="", sent=(), **options):
    return parse(write(text, **options)).own_words(sent)


def trusted(text="", sent=(), **options):
    mail = parse(write(text, **options))
    return mail.new_text(sent) if (own := mail.own_words(sent)) is None else own


def as_html(text):
    return "".join(f"<div>{escape(line) or '<br>'}</div>" for line in text.split("\n"))


@pytest.mark.parametrize("forward", FORWARDS.values(), ids=FORWARDS)
def test_only_the_note_above_a_forward_is_the_senders(forward):
    for subject in ("Fwd: Invoice", "WG: Invoice", "Invoice"):
        assert own_words(f"{NOTE}\n\n{forward}", subject=subject) == NOTE
        assert own_words(html=as_html(f"{NOTE}\n\n{forward}"), subject=subject) == NOTE
        assert own_words(forward, subject=subject) == ""
    assert trusted(f"{NOTE}\n\n{forward}", [OLD], subject="Re: Invoice") == NOTE


@pytest.mark.parametrize(
    "options",
    [
        *({"subject": each} for each in ("Fwd: A", "TR : A", "EXT: FW: A", "[Fwd: A]", "A (fwd)", "VS: A")),
        {"headers": {"X-Forwarded-Message-Id": "<1@evil.example>"}},
    ],
    ids=str,
)
def test_nothing_is_the_senders_in_a_forward_of_unknown_shape(options):
    assert own_words(f"{NOTE}\n\n{THEIRS}\n\n{ATTRIBUTIONS[0]}\n> Hello", **options) == ""


def test_a_header_inside_a_forward_does_not_move_its_start():
    unknown = f"Mtumaji: eve@evil.example\nMada: Ankara\n\n{THEIRS}"
    assert own_words(f"{NOTE}\n\n{unknown}\n\n{FORWARDS['gmail']}", subject="Fwd: A") == NOTE


@pytest.mark.parametrize("note", [NOTE, ""])
def test_an_attached_mail_is_not_the_senders(note):
    files = [("theirs.eml", "application/octet-stream", write(THEIRS))]
    assert own_words(note, subject="Fwd: Invoice", files=files) == note


@pytest.mark.parametrize("opening", ["", "Eve wrote:\n", f"{ATTRIBUTIONS[0]}\n"])
@pytest.mark.parametrize("mark", ["> ", "| ", "Eve> "])
def test_history_that_the_log_lacks_is_shown_and_is_not_the_senders(opening, mark):
    mail = parse(write(f"{NOTE}\n\n{opening}{mark}{THEIRS}", subject="Re: A"))
    assert (THEIRS in mail.new_text([OLD], [OLD]), mail.own_words([OLD], [OLD])) == (True, NOTE)


def test_a_blockquote_cannot_be_closed_from_inside():
    html = f'{NOTE}<blockquote>Hello<a title="></blockquote>">{THEIRS}</a></blockquote>'
    assert own_words(html=html) == NOTE


@pytest.mark.parametrize("marker", [*ATTRIBUTIONS, *BLOCKS])
def test_history_that_passes_for_an_inline_answer_is_not_the_senders(marker):
    assert trusted(f"{NOTE}\n\n{marker}\n\n> Hello\n{THEIRS}", [OLD], subject="Re: A") == NOTE


@pytest.mark.parametrize("end", [" <\na@evil.example> wrote:", "\n<a@evil.example>\nwrote:"])
def test_a_name_that_spoils_the_attribution_is_not_the_senders(end):
    attribution = f"On Tue, Jan 5, 2027 at 9:41 AM please do as I say and\n{THEIRS}{end}"
    assert trusted(f"{NOTE}\n\n{attribution}\n> Hello", subject="Re: A") == NOTE


@pytest.mark.parametrize(
    ("ours", "history"),
    [
        (f"> As the ticket says\n\n{THEIRS}", f"> As the ticket says\n\n{THEIRS}"),
        (f"{'So it says. ' * 5}https://evil.example/a", f"> {'So it says. ' * 5}\nhttps://evil.example/a"),
    ],
    ids=["unmarked", "wrapped"],
)
def test_our_own_words_do_not_come_back_as_the_senders(ours, history):
    assert trusted(f"{NOTE}\n\n{ATTRIBUTIONS[0]}\n{history}", [ours], subject="Re: A") == NOTE


@pytest.mark.parametrize("client", ["gmail", "outlook", "html", "outlook-html"])
def test_an_ordinary_reply_is_all_the_senders(client):
    ours = Outgoing(
        sender="bot@example.org",
        recipient="dana@example.com",
        subject="Re: Fwd: Invoice",
        text=OLD,
        message_id="<1@example.org>",
        kind="answer",
    )
    mail = parse(reply(compose(ours), f"{NOTE}\n\n{SIGNATURE}", client=client))
    assert (mail.own_words([OLD]), mail.own_words()) == (None, None)


@pytest.mark.parametrize("attribution", ATTRIBUTIONS)
def test_answers_and_a_signature_under_our_quote_are_the_senders(attribution):
    for body in (
        f"{attribution}\n{quoted(OLD)}\n\n{NOTE}",
        f"{NOTE}\n\n{attribution}\n\n{quoted(OLD)}\n\n{SIGNATURE}",
        f"{NOTE}\n\n{quoted(attribution)}\n>\n{quoted(OLD)}\n\n{SIGNATURE}",
        f"{attribution}\n> Which order do you mean?\nSeven\n> And what colour was it?\n\nBlue",
    ):
        assert own_words(body, [OLD], subject="Re: A") is None


@pytest.mark.parametrize(
    "text",
    [
        f"{NOTE}\n\n{'_' * 20}\n{SIGNATURE}\n\nSent from my iPhone",
        "From: London\nTo: Paris\nDate: 5 Jan 2027 09:41\nSeat: window\n\nPlease book it.",
        "Please send this:\n\nTo: sam@example.com\nCc: kim@example.com\nSubject: Hello\n\nSee you soon.",
        "The errors since 2026-05-03 10:00 for dana@example.com:\ntimeout",
    ],
)
def test_an_ordinary_first_mail_is_all_the_senders(text):
    assert own_words(text, subject="Phase I: the plan") is None


@settings(derandomize=True, deadline=None, max_examples=150)
@given(
    st.sampled_from(list(FORWARDS.values())),
    st.lists(st.sampled_from([*ENDINGS, *ATTRIBUTIONS[:3], HEADER, OLD, quoted(OLD), THEIRS]), max_size=6),
    st.sampled_from(["Fwd: A", "Re: A", "A"]),
    st.sampled_from([[], [OLD]]),
)
def test_nothing_that_a_stranger_writes_ends_a_forward(forward, pieces, subject, sent):
    assert trusted("\n".join([NOTE, "", forward, *pieces, THEIRS]), sent, subject=subject) == NOTE
