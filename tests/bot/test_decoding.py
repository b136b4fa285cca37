import random

import pytest

from sayso.decoding import decode, decode_settings


@pytest.mark.parametrize(
    ("text", "codec"),
    [
        *((text, "utf-8") for text in ("", "a", "é", "👍", "+AGE-", "~{ab~}", "MZ,Mozambique", "a\fb")),
        ("\x1b[31mfailed\x1b[0m\n", "utf-8"),
        pytest.param("a\n" * 150_000 + "é注文", "utf-8", id="late accent"),
        ("order,café", "utf-8-sig"),
        ("order,café", "utf-16"),
        ("order,status\n1,2", "utf-16-le"),
        *((text, "cp1252") for text in ("café", "5 €", "Müller;Köln;12,50 €\r\n", "order,price\nA1,£5\n")),
        ("注文,状態\nA1001,発送済み", "cp932"),
        ("①注文,状態㈱ です", "cp932"),
        ("こんにちは", "iso-2022-jp"),
        ("заказ;статус", "cp1251"),
        ("订单,状态\nA1,已发货", "gbk"),
        ("訂單,狀態\nA1,已出貨", "big5"),
        ("주문,상태\nA1,배송", "cp949"),
        ("הזמנה,מצב", "cp1255"),
        ("الطلب,الحالة", "cp1256"),
        ("คำสั่งซื้อ,สถานะ", "cp874"),
        ("テスト", "cp932"),
        ("παραγγελία;κατάσταση", "cp1253"),
    ],
)
def test_text_with_no_declared_charset(text, codec):
    assert decode(text.encode(codec)) == text


@pytest.mark.parametrize("form", ["{}", "id,name\n1,{}\n", "Hello, see {} tomorrow."])
def test_short_western_text_stays_western(form):
    words = [
        "Søren",
        "naïve",
        "Réunion à 10h",
        "½",
        "José",
        "Ñandú",
        "città",
        "20°C",
        "Conceição",
        "«oui»",
        "™",
    ]
    texts = [form.format(word) for word in words]
    assert [decode(text.encode("cp1252")) for text in texts] == texts


@pytest.mark.parametrize("data", [b"\xff\0", b"%PDF-1.4\n", b"PK\3\4", random.Random(1).randbytes(500)])
def test_binary_data_is_not_text(data):
    assert decode(data) is None


@pytest.mark.parametrize(
    ("label", "codec", "text"),
    [
        ("ISO-8859-1", "cp1252", "naïve, 5 €"),
        ("us-ascii", "cp1252", "Réunion à 10h"),
        ("x-sjis", "cp932", "①髙"),
        ("euc-jp", "euc_jis_2004", "①注文"),
        ("gb2312", "gb18030", "朱镕基𠀀"),
        ("big5", "cp950", "訂單 €"),
        ("iso-2022-jp", "iso2022_jp_ext", "ｱ注文"),
        ("iso-2022-kr", "iso-2022-kr", "안녕"),
        ("unicode-1-1-utf-7", "utf-7", "Grüße"),
        ("cp850", "cp850", "Grüße"),
        ("utf-16be", "utf-16-be", "Grüße"),
        ("utf-32", "utf-32", "Grüße"),
        # Wrong labels.
        ("iso-8859-1", "utf-8", "Grüße"),
        ("gb2312", "utf-8-sig", "订单"),
        ("utf-8", "utf-16", "Grüße"),
        ("unknown-8bit", "cp1251", "заказ;статус"),
        *((label, "ascii", r"a\n-b") for label in ("zlib", "punycode", "unicode-escape", "\0", "\udc80")),
    ],
)
def test_text_with_a_declared_charset(label, codec, text):
    assert decode(text.encode(codec), label) == text


def test_iso_2022_jp_as_windows_writes_it():
    assert decode(b"\x1b$B-!CmJ8\x1b(B A1001 \x1b$B-j\x1b(B\xff", "iso-2022-jp") == "①注文 A1001 ㈱\ufffd"


@pytest.mark.parametrize("text", ["id\x1fname\x1e1\x1fbob\x1e", "50%\b\b\b60%\b\b\b70% done\a"])
def test_a_few_control_codes_do_not_make_text_binary(text):
    assert decode(text.encode()) == text


def test_what_cannot_be_stored_is_dropped():
    assert decode(b"a\0b+2AA-", "utf-7") == "ab"


def test_settings_are_never_guessed():
    assert [decode_settings("A=é".encode(codec)) for codec in ("utf-8-sig", "utf-16")] == ["A=é"] * 2
    assert [decode_settings("A=é".encode(codec)) for codec in ("cp1252", "utf-16-le")] == [None] * 2
