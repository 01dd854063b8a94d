"""What every layer may need to know about Solana: its names, and how addresses and keys are written.

The token's address always comes from this file. It is never taken from a seller's quote.
"""

import re

NETWORK = "solana:5eykt4UsFv8P8NJdTREpY1vzqKqZKvdp"
USDC = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
PUBLIC_RPC = "https://api.mainnet-beta.solana.com"

# Base58 leaves out 0, O, I and l. Letter case matters: `a` and `A` are different digits.
_DIGITS = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
ADDRESS = re.compile(f"[{_DIGITS}]{{32,44}}")
# A wallet key as wallet apps write it, in base58, or as the Solana CLI does, as a list of 64 numbers.
KEY = re.compile(rf"(?<![0-9A-Za-z])[{_DIGITS}]{{85,88}}(?![0-9A-Za-z])|(?:[0-9]{{1,3}}\s*,\s*){{63}}[0-9]{{1,3}}")


def base58(raw: bytes) -> str:
    number, digits = int.from_bytes(raw), ""
    while number:
        number, digit = divmod(number, 58)
        digits = _DIGITS[digit] + digits
    return "1" * (len(raw) - len(raw.lstrip(b"\0"))) + digits


def bytes_of(text: str) -> bytes:
    """The reverse of `base58`."""
    number = sum(_DIGITS.index(digit) * 58**place for place, digit in enumerate(reversed(text)))
    return bytes(len(text) - len(text.lstrip("1"))) + number.to_bytes((number.bit_length() + 7) // 8)


def address_of(key: bytes) -> str:
    """The second half of a wallet key is public, and is the wallet's address."""
    return base58(key[32:])


def is_address(value: object) -> bool:
    """Whether the value is 32 bytes in base58. An address has no checksum, so most typing mistakes pass."""
    return isinstance(value, str) and bool(ADDRESS.fullmatch(value)) and len(bytes_of(value)) == 32
