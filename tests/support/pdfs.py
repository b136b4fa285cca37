"""Small PDFs, made to order."""

from io import BytesIO

from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject, NumberObject


def _dictionary(**entries):
    return {
        NameObject(f"/{key}"): NameObject(value) if isinstance(value, str) else value
        for key, value in entries.items()
    }


def _stream(writer, data, **entries):
    stream = DecodedStreamObject()
    stream.set_data(data)
    stream.update(_dictionary(**entries))
    return writer._add_object(stream.flate_encode())


def words(text):
    return b"BT /F1 12 Tf 72 720 Td (%s) Tj ET " % text.encode("cp1252")


SCAN = b"q 612 0 0 792 0 0 cm /Scan Do Q "


def writer_of(*pages):
    """Each page is its text, or the bytes that draw it, such as SCAN."""
    writer = PdfWriter()
    font = _dictionary(Type="/Font", Subtype="/Type1", BaseFont="/Helvetica", Encoding="/WinAnsiEncoding")
    for content in pages:
        drawing = words(content) if isinstance(content, str) else content
        resources = _dictionary(Font=DictionaryObject(_dictionary(F1=DictionaryObject(font))))
        if SCAN in drawing:
            size = {
                "Width": NumberObject(800),
                "Height": NumberObject(800),
                "BitsPerComponent": NumberObject(1),
            }
            image = _stream(writer, bytes(80_000), Subtype="/Image", ColorSpace="/DeviceGray", **size)
            resources |= _dictionary(XObject=DictionaryObject(_dictionary(Scan=image)))
        page = writer.add_blank_page(612, 792)
        page.update(_dictionary(Resources=DictionaryObject(resources), Contents=_stream(writer, drawing)))
    return writer


def saved(writer):
    writer.write(out := BytesIO())
    return out.getvalue()


def pdf(*pages, password=None):
    writer = writer_of(*pages)
    if password is not None:
        writer.encrypt(password, "the owner's", algorithm="AES-128")
    return saved(writer)
