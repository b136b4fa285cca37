"""Turn the bytes of people's mail and files into text."""

import codecs
import re
from contextlib import suppress
from pathlib import Path

import webencodings

# For these, Python's codec of the same name lacks characters that browsers and mailers have.
_WIDER = {"big5": "cp950", "euc-jp": "euc_jis_2004", "gbk": "gb18030", "iso-2022-jp": "iso2022_jp_ext"}
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "undefined", "unicode-escape"}
# In a short text, chardet takes a lone Western accent for a letter of any of these.
_OTHER_LATIN = ["cp1250", "cp1254", "cp1257", "cp1258"]
_OTHER_SCRIPTS = ["big5hkscs", "cp874", "cp1251", "cp1253", "cp1255", "cp1256", "koi8-r", "koi8-u", "tis-620"]
_WORD_IN_ANOTHER_SCRIPT = re.compile(rb"[\x80-\xff]{3}")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")


def decode(data: bytes, charset: str | None = None) -> str | None:
    """Return text that can be stored, or None for binary data.

    A declared `charset` is read as browsers read it. If it is missing or unknown, chardet finds one.
    """
    codec = (charset and _declared(charset, data)) or _detected(data)
    if not codec:
        return None
    text = data.decode(codec, "sayso.jis" if codec.startswith("iso2022_jp") else "replace")
    return _UNSTORABLE.sub("", text).removeprefix("\ufeff")


def decode_settings(data: bytes) -> str | None:
    """Return the text of UTF-8, or of UTF-16 with a byte-order mark. Anything else is None, not a guess."""
    with suppress(UnicodeDecodeError):
        text: str = webencodings.decode(data, "utf-8", "strict")[0]
        return None if "\0" in text else text
    return None


def read_settings(path: Path) -> str:
    """Return the text of a file that configures the bot, with Unix line ends, or raise ValueError."""
    try:
        data = path.read_bytes()
    except OSError as error:
        raise ValueError(f"{path} cannot be read ({error.strerror}): check its permissions.") from None
    if (text := decode_settings(data)) is None:
        lines = webencodings.decode(data, "utf-8")[0].split("\n")
        number = next(n for n, line in enumerate(lines, 1) if "\0" in line or "\ufffd" in line)
        raise ValueError(f"Line {number} of {path} is not in UTF-8: save the file again in that encoding.")
    return re.sub(r"\r\n?", "\n", text)


def _detected(data: bytes) -> str | None:
    import chardet

    found = chardet.detect(
        data.replace(b"\x1b[", b""),  # A log's colour codes would count as binary.
        encoding_era=chardet.EncodingEra.MODERN_WEB,
        exclude_encodings=_OTHER_LATIN + ([] if _WORD_IN_ANOTHER_SCRIPT.search(data) else _OTHER_SCRIPTS),
        max_bytes=len(data) + 1,  # The first accent may be in the last row.
        prefer_superset=True,
        compat_names=False,
    )
    # A few control codes, such as a progress bar's, make chardet give up on a short text.
    is_text = found["mime_type"] == "application/octet-stream" and decode_settings(data)
    return found["encoding"] or ("utf-8" if is_text else None)


def _declared(label: str, data: bytes) -> str | None:
    try:
        known = webencodings.lookup(label)
        if known and known.name not in ("replacement", "x-user-defined"):
            label = _WIDER.get(known.name, known.codec_info.name)
        codec = codecs.lookup(label.lower().removeprefix("x-")).name
        b"a".decode(codec, "replace")  # Refuses codecs such as zlib, which do not give text.
    except (LookupError, ValueError):
        return None
    if codec.startswith("utf-32"):
        return codec
    # Mailers put their default label on Unicode, whose bytes are hardly ever anything else.
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if not data.isascii() and not codec.startswith("utf-16") and decode_settings(data):
        return "utf-8"
    return None if codec in _NOT_CHARSETS else codec


def _windows_jis(error: UnicodeError) -> tuple[str, int]:
    """Read the signs that Windows adds to ISO-2022-JP, such as ①. JIS X 0213 has them in the same places."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.end]
    return (b"\x1b$(Q" + pair).decode("iso2022_jp_2004", "replace"), error.end


codecs.register_error("sayso.jis", _windows_jis)
