"""Comparing addresses that come from a report or a caller, where the method is not known."""

from x402_trust.base.chains import EVM_ADDRESS


def spelling(address: str) -> str:
    """One spelling for each address. Letter case is only a checksum on EVM chains, but it matters on Solana."""
    return address.lower() if EVM_ADDRESS.fullmatch(address.lower()) else address
