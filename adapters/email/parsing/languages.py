"""The words that mail clients put around quoted history, in many languages.

`quoted_history` goes by the shape of a line first, and these words settle the doubtful cases.
"""

# ruff: noqa: RUF001

import re


def _any_of(phrases: str) -> re.Pattern[str]:
    return re.compile("|".join(re.escape(phrase.strip()) for phrase in phrases.split(",")), re.I)


_WROTE = _any_of(
    """wrote, writes, schrieb, a écrit, escribió, escreveu, ha scritto, schreef, geschreven, skrev,
    skrifaði, kirjoitti, kirjutas, rakstīja, rašė, napisał(a), napisana przez, napisał, napisała,
    pisze, napsal(a), napsal, napísal(a), napísal, napisao, napisala, napisal, írta, a scris,
    va escriure, ha escrit, yazdı, έγραψε, написал(а), написал, написала, написав, написа, пишет, пише,
    menulis, đã viết, כתב, כתב/ה, كتب, نوشت, ने लिखा"""
)
_WROTE_UNSPACED = _any_of("写道, 寫道, 書きました, のメール, のメッセージ, 작성, เขียนว่า")
WROTE = re.compile(rf"(?<!\w)(?:{_WROTE.pattern})(?!\w)|{_WROTE_UNSPACED.pattern}", re.I)

FROM_LABEL = _any_of(
    """from, von, de, da, van, fra, från, frá, od, lähettäjä, saatja, nuo, feladó, de la, kimden,
    gönderen, από, от, от кого, від, dari, từ, 差出人, 送信者, 发件人, 寄件者, 寄件人, 보낸 사람,
    보낸사람, מאת, من, จาก"""
)
SUBJECT_LABEL = _any_of(
    """subject, betreff, objet, sujet, asunto, assunto, assumpte, oggetto, onderwerp, emne, ämne,
    efni, aihe, teema, tema, temat, předmět, predmet, tárgy, subiect, konu, θέμα, тема, subjek,
    perihal, chủ đề, 件名, 主题, 主旨, 제목, נושא, الموضوع, เรื่อง"""
)
ORIGINAL_MESSAGE = _any_of(
    """original message, original, reply message, ursprüngliche nachricht, original-nachricht,
    originalnachricht, message d'origine, message original, mensaje original, mensagem original,
    messaggio originale, oorspronkelijk bericht, oprindelig meddelelse, oprindelig besked,
    opprinnelig melding, ursprungligt meddelande, alkuperäinen viesti, oryginalna wiadomość,
    wiadomość oryginalna, původní zpráva, původní e-mail, исходное сообщение, 原始邮件, 原始郵件,
    元のメッセージ, 원본 메시지"""
)
FORWARDED = _any_of(
    """forwarded, weitergeleitet, transféré, réexpédié, reenviado, encaminhada, inoltrato,
    doorgestuurd, videresendt, vidarebefordra, välitetty, edelleenlähetetty, przekazan, přeposlan,
    továbbított, iletilen, пересылаем, переслан, переадресован, 転送, 转发, 轉寄, 전달"""
)

REPLY_PREFIX = _any_of(
    """re, aw, sv, antw, r, rif, res, odp, vá, ynt, atb, απ, σχετ, ответ, отв, 回复, 回覆, 答复,
    返信, 회신, השב, رد"""
)
# "VS" is a forward in Danish and Norwegian, and a reply in Finnish.
AMBIGUOUS_PREFIX = "vs"
FORWARD_PREFIX = _any_of(
    """fwd, fw, wg, tr, rv, enc, i, doorst, vb, vl, pd, továbbítás, ilt, İlt, πρθ, пересл, 转发,
    轉寄, 転送, 전달"""
)
