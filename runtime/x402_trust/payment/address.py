"""The wallet's address from its key, light enough for the server's start-up line. Part of the wallet."""

from x402_trust.settings import Settings, usable_key


def key_bytes(settings: Settings) -> bytes | None:
    return bytes.fromhex(str(settings.private_key).strip()[-64:]) if usable_key(settings) else None


def address_of(key: bytes) -> str:
    from eth_keys.datatypes import PrivateKey

    return PrivateKey(key).public_key.to_checksum_address()
