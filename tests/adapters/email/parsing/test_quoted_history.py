# ruff: noqa: E501, RUF001

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.email_replies import score
from sayso.adapters.email.composing import Button, Outgoing, compose
from sayso.adapters.email.parsing.html_text import html_to_text
from sayso.adapters.email.parsing.mail import parse
from sayso.adapters.email.parsing.quoted_history import MAX_TEXT, new_text, relation_of
from tests.support.mail_client import reply, write
from tests.support.paths import SHARED_DATA

CORPUS = SHARED_DATA / "email-replies"
NEW = "Order 7 arrived broken.\nNote: the box was wet."
OLD = "Which order do you mean?\nAnd what colour was it?"

ATTRIBUTIONS = [
    "On Tue, Jan 5, 2027 at 9:41\u202fAM Sayso <bot@example.org> wrote:",
    "On Tue, Jan 5, 2027 at 9:41 AM Sayso Customer Support <\nbot+abcdefghijklmnopqrstuvwxyz@example.org> wrote:",
    "On 5 January 2027 09:41:07 CET, Sayso <bot@example.org> wrote:",
    "On Tuesday, January 5th, 2027 at 09:41, Sayso <bot@example.org> wrote:",
    'On 1/5/27, 9:41 AM, "Sayso" <bot@example.org <mailto:bot@example.org>> wrote:',
    "On January 5, 2027, Sayso <bot@example.org> wrote:",
    "Am 05.01.27 um 09:41 schrieb Sayso:",
    "Sayso <bot@example.org> schrieb am Di., 5. Jan. 2027, 09:41:",
    "Sayso <bot@example.org> hat am 05.01.2027 09:41 CET geschrieben:",
    "Sayso schreef op 2027-01-05 09:41:",
    "Le mardi 5 janvier 2027 à 09:41:07 UTC+1, Sayso <bot@example.org> a écrit :",
    "El mar, 5 ene 2027 a las 9:41, Sayso (<bot@example.org>) escribió:",
    "El mar, 5 de ene. de 2027, 9:41 a. m., Sayso <bot@example.org> escribió:",
    "Il giorno mar 5 gen 2027 alle ore 09:41 Sayso <bot@example.org> ha scritto:",
    "Sayso <bot@example.org> escreveu no dia terça, 5/01/2027 à(s) 09:41:",
    "Op di 5 jan. 2027 om 09:41 heeft Sayso <bot@example.org> het volgende geschreven:",
    "Wiadomość napisana przez Sayso <bot@example.org> w dniu 05.01.2027, o godz. 09:41:",
    "út 5. 1. 2027 v 9:41 odesílatel Sayso <bot@example.org> napsal:",
    "Sayso <bot@example.org> ezt írta (időpont: 2027. jan. 5., K, 9:41):",
    "Sayso <bot@example.org>, 5 Oca 2027 Sal, 09:41 tarihinde şunu yazdı:",
    "Στις Τρί 5 Ιαν 2027 στις 9:41 π.μ., ο/η Sayso <bot@example.org> έγραψε:",
    "вт, 5 січ. 2027 р. о 09:41 Sayso <bot@example.org> пише:",
    "\u202bבתאריך יום ג׳, 5 בינו׳ 2027 ב-9:41 מאת \u202aSayso\u202c\u200f <\u202abot@example.org\u202c\u200f>:\u202c",
    "في الثلاثاء، ٥ يناير ٢٠٢٧ ٩:٤١ ص Sayso <bot@example.org> كتب:",
    "Sayso <bot@example.org> 于2027年1月5日周二 09:41写道：",
    '在 2027-01-05 09:41:07，"Sayso" <bot@example.org> 写道：',
    "2027/01/05 9:41、Sayso <bot@example.org>のメール:",
    "2027년 1월 5일 (화) 오전 9:41, Sayso <bot@example.org>님이 작성:",
    "Vào Th 3, 5 thg 1, 2027 vào lúc 09:41 Sayso <bot@example.org> đã viết:",
    "Pada tanggal Sel, 5 Jan 2027 pukul 09.41 Sayso <bot@example.org> menulis:",
    "Ar Maw, 5 Ion 2027 am 09:41 Sayso <bot@example.org> ysgrifennodd:",
]
BLOCKS = [
    "From: Sayso\nSent: 05 January 2027 09:41\nTo: Dana Reyes\nSubject: Order",
    "From: Sayso <bot@example.org>\n\nSent: Tuesday, January 5, 2027 9:41 AM\n\nTo: Dana\n\nSubject: Order",
    'Gesendet: Dienstag, 05. Januar 2027 um 09:41 Uhr\nVon: "Sayso" <bot@example.org>\nAn: dana@example.com\nBetreff: X',
    "De\xa0: Sayso <bot@example.org>\nEnvoyé\xa0: mardi 5 janvier 2027 09:41\nÀ\xa0: Dana\nObjet\xa0: Commande",
    "差出人: Sayso <bot@example.org>\n送信日時: 2027年1月5日 9:41\n宛先: Dana\n件名: 注文",
    '------------------ 原始邮件 ------------------\n发件人："Sayso"<bot@example.org>;\n主题：订单',
    "보낸 사람: Sayso <bot@example.org>\n보낸 날짜: 2027년 1월 5일 화요일 오전 9:41\n받는 사람: Dana\n제목: 주문",
    "Oddi wrth: Sayso <bot@example.org>\nAnfonwyd: 5 Ionawr 2027 09:41\nAt: dana@example.com\nPwnc: Archeb",
    "From:   Sayso <bot@example.org>\nTo:     Dana/Acme\nDate:   01/05/2027 09:41 AM\nSubject:        Order",
]
LOOK_ALIKES = [
    "On Monday I wrote:\nplease cancel it",
    "On 3 May 2026 at 10:00 your colleague wrote:\nwe will refund you",
    "On 3 May 2026 at 10:00 I sent this to <help@example.org>:\nwhere is my parcel",
    "The errors since 2026-05-03 10:00 for dana@example.com:\ntimeout\ntimeout",
    "Meeting on 5 Jan 2027, 10:00:\n- budget",
    "From: London\nTo: Paris\nDate: 5 Jan 2027 09:41\nSeat: window\n\nPlease book it.",
    "Name: Dana\nEmail: dana@example.com\nDate: 5 Jan 2027 09:41\nOrder: 7\n\nPlease check.",
    "Please send this:\n\nTo: sam@example.com\nCc: kim@example.com\nSubject: Hello\n\nSee you soon.",
    "This is the mail that I got:\n\nFrom: Shop <a@shop.example>\nDate: 5 Jan 2027 09:41\nSubject: Pay\n\nPay now.",
    "---- Details ----\nsize 9\n\n--\nDana\n\nPS it was blue",
    "Sam wrote:\n> it is blue",
    "Note: it was wet\n\nFrom: London\n\nTo: Paris\n\nDate: 5 Jan 2027 09:41",
    "I ran\n\n> npm install\n\nand it failed.",
    "---------- Forwarded message ---------\nFrom: Shop <a@shop.example>\nDate: 5 Jan 2027 09:41\nSubject: Pay\n\nPay.",
]


def quoted(text):
    return "\n".join(f"> {line}" for line in text.split("\n"))


@pytest.mark.skipif(not CORPUS.exists(), reason="the reply corpus is not beside the checkout")
def test_the_corpus_loses_no_new_text_and_keeps_little_history():
    total, lost, kept = score(CORPUS)
    assert (total, lost) == (123, [])
    assert len(kept) <= 1, kept


@pytest.mark.parametrize("marker", ATTRIBUTIONS + BLOCKS)
@pytest.mark.parametrize("history", [OLD, quoted(OLD)], ids=["bare", "quoted"])
@pytest.mark.parametrize("gap", ["\n", "\n\n"], ids=["tight", "spaced"])
def test_history_goes_in_any_language(marker, history, gap):
    assert new_text(f"{NEW}{gap}{marker}\n\n{history}") == NEW


UNDATED = [
    "Sayso <bot@example.org> wrote:",
    "Sayso Customer Support\n<bot@example.org> wrote:",
    "Sayso Customer Support <bot@example.org>\nschrieb:",
    "Sayso wrote:",
    "Sayso <bot@example.org>:",
    "On Tue, 5 Jan 2027 at 09:41, Sayso\n<bot@example.org>\nwrote:",
]


def marked(mark, text):
    return "\n".join(mark + line for line in text.split("\n"))


@pytest.mark.parametrize("attribution", [ATTRIBUTIONS[0], *UNDATED])
@pytest.mark.parametrize("mark", ["> ", "| ", "Sayso> ", "    SB> ", ""])
def test_history_goes_under_any_attribution_and_quote_mark(attribution, mark):
    body = f"{NEW}\n\n{attribution}\n\n{marked(mark, OLD)}"
    assert new_text(body, sent=[OLD], logged=[OLD]) == NEW
    assert new_text(body, logged=[]) == body
    assert not mark or new_text(body) == NEW
    inside = f"{NEW}\n\n{quoted(attribution)}\n{marked(mark, OLD)}"
    assert new_text(inside, sent=[OLD], logged=[OLD]) == NEW


@pytest.mark.parametrize("text", ["DL> only if it is late", "mysql> select 1;", "| a | b |\n| 1 | 2 |"])
def test_what_only_looks_like_a_quote_mark_stays(text):
    body = f"{ATTRIBUTIONS[0]}\n{quoted(OLD)}\n{text}"
    assert new_text(body, sent=[OLD], logged=[OLD]) == text


@pytest.mark.parametrize("marker", [ATTRIBUTIONS[0], BLOCKS[0], BLOCKS[4]])
@pytest.mark.parametrize("mark", ["> ", ""])
def test_only_the_quoted_mails_that_the_log_has_are_stripped(marker, mark):
    first, aside = (
        "My order A1001 has not arrived.\nThanks,\nDana",
        "My order A1002 has not arrived.\nThanks,\nDana",
    )
    banner = "CAUTION: This email originated from outside. Do not click links."

    def chain(*texts):
        return f"{texts[0]}\n\n{marker}\n\n{marked(mark, chain(*texts[1:]))}" if texts[1:] else texts[0]

    known = {"sent": [OLD], "logged": [OLD, first]}
    assert new_text(chain(NEW, f"{banner}\n{OLD}", first.replace(" has", "\nhas")), **known) == NEW
    assert new_text(chain(NEW, aside, OLD, first), **known).rstrip(">\n") == chain(NEW, aside)
    assert "A1002" in new_text(chain(NEW, OLD, aside), **known)
    assert new_text(chain(first, OLD, first), **known) == first


def test_long_unseen_history_does_not_crowd_out_the_answer_below_it():
    text = new_text(f"{ATTRIBUTIONS[0]}\n" + f"> {'word ' * 15}\n" * 3000 + f"\n{NEW}", logged=[])
    assert text.endswith(f"[The rest was cut: it is too long.]\n\n{NEW}")


@pytest.mark.parametrize("text", LOOK_ALIKES)
def test_new_text_that_looks_like_history_stays(text):
    body = f"Hello\n\n{text}\n\n{ATTRIBUTIONS[0]}\n{quoted(OLD)}"
    assert new_text(body, logged=[OLD]).startswith(f"Hello\n\n{text}")


@pytest.mark.parametrize(
    "line",
    ["Only if it ships before 2027-01-05 10:00:", "See the log from 10:30:", "If <sam@example.com> agrees:"],
)
def test_a_sentence_that_introduces_a_quote_stays(line):
    assert line in new_text(f"Hello\n\n{line}\n> quoted")


@pytest.mark.parametrize("attribution", [ATTRIBUTIONS[0], "Sayso <bot@example.org> writes:", "Sayso wrote:"])
def test_inline_answers_stay(attribution):
    body = f"{attribution}\n> Which order?\nSeven\n> What colour?\n\nBlue\n"
    assert new_text(body).split() == ["Seven", "Blue"]


def test_answers_typed_into_unmarked_history_are_found_by_what_we_sent():
    sent = (
        "Two questions for you:\n\n1. Which **order** do you mean?\n2. Was it blue, yes or no?\n\nThank you."
    )
    history = (
        "Two questions for you:\n- Which order do you mean? Seven\n- Was it blue, yes or no?\nYes\nThank you."
    )
    body = f"See below\n\n{BLOCKS[0]}\n\nCAUTION: external mail\n{history}\n\n{BLOCKS[0]}\n\nMy first mail"
    assert new_text(body, sent=[sent]) == "See below\n\n- Which order do you mean? Seven\nYes"


@pytest.mark.parametrize("typed", ["Reject", "Approve except 1, 2"])
def test_words_of_ours_that_are_typed_into_our_mail_again_are_new(typed):
    rows, how = "Refund these orders?\n1. Acme, $5\n2. Globex, $7", 'Write "Approve except 1, 2", or\nReject'
    assert new_text(f"{BLOCKS[0]}\n\n{rows}\n{typed}\n{how}", sent=[f"{rows}\n{how}"]) == typed


@pytest.mark.parametrize(
    "text",
    [
        "On 3 May 2026 at 10:00 I wrote to <sam@example.com>:\nonly if he agrees",
        "On 3 May 2026 at 10:00 Sam wrote that half was enough:\nso pay half",
        f"Date: not before 5 Jan 2027 09:41\n{BLOCKS[4]}",
    ],
)
def test_a_condition_that_looks_like_a_marker_stays_even_with_no_log(text):
    assert text.split("\n")[0] in new_text(f"Approve\n\n{text}")


def test_history_with_no_marker_is_found_by_what_we_sent():
    assert new_text(f"{NEW}\n\nWhich order do\nyou mean? And what colour was it?", sent=[OLD]) == NEW


def test_repeating_a_few_of_our_words_is_not_history():
    text = "Which order do you mean?\nI only made one."
    assert new_text(text, sent=[OLD]) == text


def test_the_wrapped_end_of_a_quoted_line_is_not_an_answer():
    line = "We have looked into your order and found that it left our warehouse on"
    assert (
        new_text(f"Good\n\n{ATTRIBUTIONS[0]}\n> {line}\nMonday.\n> Bye", sent=[f"{line} Monday.\nBye"])
        == "Good"
    )


@pytest.mark.parametrize("client", ["gmail", "outlook", "html"])
def test_nothing_of_our_own_mail_comes_back(client):
    ours = Outgoing(
        sender="bot@example.org",
        recipient="dana@example.com",
        subject="Refund?",
        text="# Refund\n\n1. See [the order](https://shop.example/7)\n2. Decide\n\n```json\n{}\n```\n> Broken",
        message_id="<1@example.org>",
        kind="notice",
        buttons=[Button(word, "bot+t@example.org", "Refund?", word) for word in ("Approve", "Reject")],
    )
    mail = parse(reply(compose(ours), NEW, client=client))
    assert mail.new_text() == mail.new_text([ours.plain_text]) == NEW


@pytest.mark.parametrize("subject", ["Help", "Fwd: Help", "[EXT] WG: Re: Help"])
def test_a_first_or_forwarded_mail_is_kept_whole(subject):
    text = f"Look\n\n> npm install\n\n{BLOCKS[0]}\n\n{OLD}"
    assert parse(write(text, subject=subject)).new_text() == text


def test_a_forward_is_one_even_with_a_parent():
    assert relation_of("FW: Help", has_parent=True) == "forward"
    assert relation_of("Help", has_parent=True) == relation_of("AW: Fwd: Help", has_parent=False) == "reply"


@pytest.mark.parametrize("opening", ["Begin forwarded message:\n\n", "> Begin forwarded message:\n>\n"])
def test_a_forward_in_quote_marks_keeps_its_content(opening):
    assert "Pay now" in new_text(f"See this\n\n{opening}{quoted(BLOCKS[0])}\n>\n> Pay now", logged=[])


@pytest.mark.parametrize(
    ("html", "text"),
    [
        ("<style>p{}</style><!-- x --><p>a &amp; <b>b</b></p><div>c<br>d</div>", "a & b\n\nc\nd"),
        ("<ul><li>a<li>b</ul><table><tr><td>c<td>d</table>", "- a\n- b\nc d"),
        ('<a href="https://a.example/?b&amp;c">here</a>', "here <https://a.example/?b&c>"),
        ('<blockquote style="margin:0 0 0 40px;border:none">mine</blockquote>', "mine"),
        ("<pre>a\n  b</pre>1 < 2 <s>yes</s>", "a\n  b\n1 < 2 ~~yes~~"),
        ("new" + "<blockquote>" * 5000 + "old", "new\n" + "> " * 8 + "old"),
    ],
    ids=range(6),
)
def test_html_becomes_text(html, text):
    assert html_to_text(html) == text


@pytest.mark.parametrize("body", ["word " * 50_000, "a\n" * 20_000], ids=["characters", "lines"])
def test_a_cut_is_marked(body):
    text = new_text(body)
    assert len(text) <= MAX_TEXT
    assert text.endswith("[The rest was cut: it is too long.]")


@given(st.lists(st.sampled_from([*ATTRIBUTIONS, *BLOCKS, *LOOK_ALIKES, OLD, quoted(OLD), ""]) | st.text()))
def test_the_top_of_a_reply_always_survives(pieces):
    assert new_text("\n".join(["It is broken.", "", *pieces]), sent=[OLD]).startswith("It is broken.")
