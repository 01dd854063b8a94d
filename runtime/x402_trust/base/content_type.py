"""Reads a Content-Type header. A stranger wrote the header, so these functions never raise and never take long."""

import codecs
import io
import re

import webencodings

_MEDIA_TYPE = re.compile(r"\s*([\w.+-]{1,50}/[\w.+-]{1,100})\s*(;|$)", re.ASCII)
_CHARSET = re.compile(r""";[ \t]*charset[ \t]*=[ \t]*["']?([\w.:-]+)""", re.ASCII | re.IGNORECASE)
# The web's encoding standard lists these two charsets, but neither decodes bytes to the text that was meant.
_NOT_FOR_TEXT = ("replacement", "x-user-defined")


def media_type(content_type: str | None) -> str:
    """The media type, such as `image/png`, or an empty string if the seller gave no readable type."""
    found = _MEDIA_TYPE.match(content_type or "")
    return found[1].lower() if found else ""


def codec_for(content: bytes, content_type: str | None) -> str:
    """The name of the Python codec for the content's charset. The default is UTF-8.

    Only charsets that browsers know are accepted. Python has other codecs too, and `punycode` needs minutes for 2 MB.
    """
    label = _CHARSET.search(content_type or "")
    charset = webencodings.lookup(label[1]) if label else None
    if charset is None or charset.name in _NOT_FOR_TEXT:
        return "utf-8"
    if charset.name.startswith("utf-16") and content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # This codec reads the byte order from the byte order mark at the start of the content.
        return "utf-16"
    return charset.codec_info.name


def text_decoder(content_type: str | None) -> io.IncrementalNewlineDecoder:
    """A decoder for text that arrives in pieces. It turns each CR and CRLF into LF."""
    decoder = codecs.getincrementaldecoder(codec_for(b"", content_type))(errors="replace")
    return io.IncrementalNewlineDecoder(decoder, translate=True)
