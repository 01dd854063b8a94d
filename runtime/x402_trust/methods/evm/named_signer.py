"""Loading the signer that X402_SIGNER names.

The module is looked for on `sys.path`, to which we add nothing. No message here repeats the variable's value or the
text of an error in the user's code, because either may hold a credential.
"""

import inspect
import os
import pkgutil
from functools import cache
from typing import Any

from x402_trust.errors import SettingsError
from x402_trust.methods.evm.wallet import Signer, Wallet
from x402_trust.settings import Settings


class _Unusable(Exception):
    """The text completes a sentence that begins with the variable's name."""


def open_wallet(settings: Settings, signer: Signer | None = None) -> tuple[Settings, Wallet | None]:
    """Return the settings to work with, and their wallet. A `signer` from the caller comes before any setting.

    If the signer that the settings name cannot be loaded, the returned settings have a problem, so auto-pay is off.
    """
    if signer is not None or settings._signer is None:
        return settings, Wallet.of(settings, signer)
    try:
        return settings, _load(settings, settings._signer)
    except _Unusable as fault:
        return settings._with_problem("signer", str(fault)), None


def _load(settings: Settings, name: str) -> Wallet | None:
    try:
        return Wallet.of(settings, _signer(name, os.getpid()))
    except _Unusable:
        raise
    except SettingsError:
        raise _Unusable("must name a signer with a 0x `address` and `sign_typed_data`, or a factory of one") from None
    except (Exception, SystemExit) as error:
        raise _Unusable(f"names a signer that failed to start ({type(error).__name__})") from None


@cache
def _signer(name: str, _process: int) -> Signer:
    """A factory runs once in each process. A forked child must not use its parent's connection to a KMS."""
    found = _resolve(name)
    is_factory = inspect.isclass(found) or (callable(found) and not hasattr(found, "sign_typed_data"))
    made = found() if is_factory else found
    if inspect.iscoroutine(made):
        made.close()
        raise _Unusable("names an async factory. The factory must be a plain function, though its signer may be async")
    if made is None:
        raise _Unusable("gave None instead of a signer")
    signer: Signer = made
    return signer


def _resolve(name: str) -> Any:
    module = name.partition(":")[0]
    try:
        pkgutil.resolve_name(f"{module}:")
    except ModuleNotFoundError as error:
        if f"{module}.".startswith(f"{error.name}."):
            raise _Unusable(
                "names a module that was not found. Install it beside x402-trust, or put its directory on PYTHONPATH"
            ) from None
        raise _Unusable(f"names a module that needs {error.name or 'a package'}, which is not installed") from None
    try:
        return pkgutil.resolve_name(name)
    except AttributeError:
        raise _Unusable("names an attribute that its module does not have") from None
