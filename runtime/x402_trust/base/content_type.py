"""What a Content-Type header says. A stranger wrote it, so reading it never raises and never takes long."""

import codecs
import re

import webencodings

_MEDIA_TYPE = re.compile(r"\s*([\w.+-]{1,50}/[\w.+-]{1,100})\s*(;|$)", re.ASCII)
_CHARSET = re.compile(r""";[ \t]*charset[ \t]*=[ \t]*["']?([\w.:-]+)""", re.ASCII | re.IGNORECASE)
# The web's standard lists these two, but they do not turn bytes into the text that was meant.
_NOT_FOR_TEXT = ("replacement", "x-user-defined")


def media_type(content_type: str | None) -> str:
    """Such as `image/png`, or empty if the seller gave none that can be read."""
    found = _MEDIA_TYPE.match(content_type or "")
    return found[1].lower() if found else ""


def codec_for(content: bytes, content_type: str | None) -> str:
    """The name of the Python codec that reads this content: that of its charset, or else UTF-8.

    Only the charsets that browsers know are taken. Python has other codecs, and `punycode` needs minutes for 2 MB.
    """
    label = _CHARSET.search(content_type or "")
    charset = webencodings.lookup(label[1]) if label else None
    if charset is None or charset.name in _NOT_FOR_TEXT:
        return "utf-8"
    if charset.name.startswith("utf-16") and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # This codec takes the byte order from the mark at the start.
        return "utf-16"
    return charset.codec_info.name
