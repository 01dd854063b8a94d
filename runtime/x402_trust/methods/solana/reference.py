"""The reference of a Solana payment, which the ledger keeps as its nonce.

A transaction's id is its fee payer's signature, and we never see that before it lands. So we know our transaction by
the digest of its message, which is the part that everyone signs. The reference also says where on the chain to look.
"""

import hashlib
import re
from typing import NamedTuple

PATTERN = r"([0-9]{1,16})-([0-9]{1,16})-([0-9a-f]{32})"
# A transaction of ours begins with the number 2, and then has the fee payer's signature and ours, of 64 bytes each.
_MESSAGE_START = 1 + 2 * 64


class Reference(NamedTuple):
    """The transaction can land only after `slot`, and in a block whose height is at most `last_height`."""

    slot: int
    last_height: int
    digest: str

    def __str__(self) -> str:
        return f"{self.slot}-{self.last_height}-{self.digest}"

    @classmethod
    def parse(cls, text: str) -> "Reference | None":
        found = re.fullmatch(PATTERN, text)
        return cls(int(found[1]), int(found[2]), found[3]) if found else None


def digest_of(transaction: bytes) -> str:
    """The same for a transaction of ours before and after it has been signed."""
    return hashlib.sha256(transaction[_MESSAGE_START:]).hexdigest()[:32]
