"""Takes secrets out of what is printed or saved: those that we know, and whatever has the look of one."""

import re
from dataclasses import fields
from urllib.parse import quote

from x402_trust.base.text import without
from x402_trust.base.variables import VARIABLES

MASK = "***"

_SECRET_NAME = re.compile(r"(?i)secret|token$|password|bearer|cookie|authorization")
_TOKEN = re.compile(r"(?=[^0-9]*[0-9])[\w.~+/=-]{12,}|[\w~+/=-]{24,}")
_EMAIL = re.compile(r"(?i)[\w.+-]{1,64}(?:@|%40|&#0*64;|&#x40;|\\u0040)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,}")
# Longer than a hash or a nonce: a payment's signature, or as much of it as an error repeats.
_SIGNATURE = re.compile(r"[0-9a-fA-F]{65,}")
# An x402 header, which is a JSON object in base64.
_ENCODED = re.compile(r"eyJ[\w+/=-]{100,}")
_QUERY = re.compile(r"[?#]\S+")
# Hiding a shorter text wherever it occurs would garble the report.
_MIN_SECRET = 6


class Redactor:
    def __init__(self, settings):
        self._secrets = set()
        # A field that is left out of the repr is a secret. The key is also known bare, wherever it came from.
        values = [getattr(settings, each.name) for each in fields(settings) if each.name in VARIABLES and not each.repr]
        key = settings._key or ""
        self.add(key.lower(), key.upper(), *(str(value).strip() for value in values if value))

    def add(self, *secrets):
        self._secrets |= {
            spelt for each in secrets if len(each) >= _MIN_SECRET for spelt in (each, quote(each, safe=""))
        }

    def text(self, text):
        text = without(text, self._secrets, MASK)
        for pattern in (_ENCODED, _SIGNATURE, _EMAIL):
            text = pattern.sub(MASK, text)
        return text

    def json(self, value, hidden=False):
        """Text is masked and every type is kept, so that a capture still shows the answer's shape."""
        if isinstance(value, dict):
            return {
                self.text(name): self.json(member, hidden or bool(_SECRET_NAME.search(name)))
                for name, member in value.items()
            }
        if isinstance(value, list):
            return [self.json(item, hidden) for item in value]
        return (MASK if hidden else self.text(value)) if isinstance(value, str) else value

    def capability(self, value, shape, name=""):
        """A watch's answer is unsigned because it carries secrets, and nobody knows which unknown field is one.

        So text stays only where the model expects it, and what looks like a token is hidden everywhere from now on.
        """
        if isinstance(value, dict):
            known = shape.get("properties", {})
            return {key: self.capability(member, known.get(key, {}), key) for key, member in value.items()}
        if isinstance(value, list):
            return [self.capability(item, shape.get("items", {}), name) for item in value]
        if not isinstance(value, str):
            return value
        if "string" in shape.get("type", ()) and not _SECRET_NAME.search(name):
            return _QUERY.sub(f"?{MASK}", value)
        if _SECRET_NAME.search(name) or _TOKEN.fullmatch(value):
            self.add(value)
        return MASK
