"""Making a wallet, and deciding where the owner is told to send money. No function here returns a wallet key."""

import os
import secrets
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from x402_trust.base import key_file
from x402_trust.base.chains import BASE, CHAINS, Chain
from x402_trust.errors import ArgumentError
from x402_trust.files import write_private
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.settings import Settings

if TYPE_CHECKING:
    from x402_trust.owner.spend import Spend


class NewWallet(NamedTuple):
    address: str
    path: Path


def create(path: Path | None) -> NewWallet:
    """Write a new wallet key to a private file, by default in the user's settings directory. Never overwrite a file."""
    path = path or key_file.default_path()
    if path is None:
        raise ArgumentError("invalid_arguments", "There is no home directory for the wallet key.", "Give --file PATH.")
    if os.path.lexists(path):
        raise ArgumentError(
            "file_exists",
            f"{path} exists already, and is never overwritten.",
            f"Give --file the name of a new file. If this one is your wallet, use it with: {key_file.naming(path)}",
        )
    # If the directory cannot be made, writing the file fails too, and that error gives the reason.
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(path, f"0x{secrets.token_hex(32)}\n".encode())
    # Read the file back to get the address, so that nobody funds a wallet whose key was not stored or is not private.
    if (wallet := Wallet.of(Settings(private_key_file=path))) is None:
        path.unlink()
        raise ArgumentError("unwritable_file", f"{path.parent} cannot keep a file private.", "Choose another path.")
    return NewWallet(wallet.address, path)


def create_the_named(settings: Settings) -> NewWallet:
    """Make the wallet at the path in X402_PRIVATE_KEY_FILE. Whoever asks for this cannot choose the path."""
    if not settings._awaits_a_key_file:
        message = "A wallet is made here only if X402_PRIVATE_KEY_FILE names a file that does not exist yet."
        raise ArgumentError("file_exists", message, "Nothing changed.")
    return create(settings._key_path)


def chain_to_fund(settings: Settings) -> Chain:
    return next((CHAINS[allowed] for allowed in settings._limits.chains), BASE)


def address_to_fund(spend: "Spend") -> str | None:
    """Return the address that the owner can safely send money to, if there is one.

    Real money that is sent to the sandbox's throwaway wallet would be lost. Money that is sent to one of the ledger's
    wallets might be lost too, if this process does not have its wallet key.
    """
    return None if spend.sandbox else spend.address
