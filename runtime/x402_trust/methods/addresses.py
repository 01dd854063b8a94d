"""Comparing, writing and checking addresses that come from a report or a caller."""

from x402_trust.base.chains import EVM_ADDRESS


def spelling(address: str) -> str:
    """One spelling for each address. Letter case is only a checksum on EVM chains, but it matters on Solana."""
    return address.lower() if EVM_ADDRESS.fullmatch(address.lower()) else address


def checksummed(address: str) -> str:
    """An EVM address in the mixed case of EIP-55."""
    # Imported here, because the server loads this module while it starts.
    from eth_hash.auto import keccak

    digits = address[2:].lower()
    marks = keccak(digits.encode()).hex()
    return "0x" + "".join(digit.upper() if marks[place] >= "8" else digit for place, digit in enumerate(digits))


def checked(value: object) -> str:
    """Parse an EVM address that a person typed, and return it with its checksum. An address in one case has none."""
    if not (isinstance(value, str) and EVM_ADDRESS.fullmatch(text := value.strip())):
        raise ValueError("must be 0x and 40 hex digits")
    if text[2:] not in (text[2:].lower(), text[2:].upper(), checksummed(text)[2:]):
        raise ValueError("does not match its checksum, so it probably has a typing mistake: copy it again")
    return checksummed(text)
