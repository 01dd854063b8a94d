"""Making a wallet, and deciding where the owner is told to send money. No function here returns a wallet key."""

import os
import secrets
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from x402_trust.base import key_file, solana
from x402_trust.base.chains import BASE, CHAINS, Chain
from x402_trust.base.installation import needs_extra
from x402_trust.base.variables import VARIABLES
from x402_trust.errors import ArgumentError, SettingsError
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
    path = _write_new(path or key_file.default_path(), f"0x{secrets.token_hex(32)}\n".encode(), "private_key_file")
    # Read the file back to get the address, so that nobody funds a wallet whose key was not stored or is not private.
    if (wallet := Wallet.of(Settings(private_key_file=path))) is None:
        raise _not_private(path)
    return NewWallet(wallet.address, path)


def create_on_solana(path: Path | None) -> NewWallet:
    """Like `create`, in the Solana CLI's format."""
    if find_spec("solders") is None:
        raise SettingsError("invalid_settings", f"Paying on Solana {needs_extra('solana')}.", "Then try again.")
    path = path or key_file.default_path(key_file.SOLANA_FILE_NAME)
    path = _write_new(path, key_file.new_solana_content(), "solana_key_file")
    if (key := Settings(solana_key_file=path)._solana_key) is None:
        raise _not_private(path)
    return NewWallet(solana.address_of(key), path)


def _write_new(path: Path | None, content: bytes, setting: str) -> Path:
    if path is None:
        raise ArgumentError("invalid_arguments", "There is no home directory for the wallet key.", "Give --file PATH.")
    if os.path.lexists(path):
        raise ArgumentError(
            "file_exists",
            f"{path} exists already, and is never overwritten.",
            "Give --file the name of a new file. If this one is your wallet, use it with: "
            + key_file.naming(path, VARIABLES[setting]),
        )
    # If the directory cannot be made, writing the file fails too, and that error gives the reason.
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    write_private(path, content)
    return path


def _not_private(path: Path) -> ArgumentError:
    """Remove a new key's file that could not be read back, and return the error."""
    path.unlink()
    return ArgumentError("unwritable_file", f"{path.parent} cannot keep a file private.", "Choose another path.")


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
