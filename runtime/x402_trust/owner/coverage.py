"""Which wallets a freeze, a budget or an agent applies to, and a warning if those are probably the wrong ones."""

from x402_trust.core import Core
from x402_trust.errors import SettingsError
from x402_trust.store import controls, usage


def covered_wallet(core: Core) -> str:
    """Return this process's wallet. A process that names no wallet acts on every wallet in the ledger.

    A wallet that is named and cannot be opened is an error. Otherwise a KMS that is down would turn a change for one
    wallet into a change for all.
    """
    require_the_bundles_wallet(core)
    if core.settings._names_a_wallet and not core.payer.wallet:
        hint = "Nothing changed. Correct this, or unset the wallet's variable to act on every wallet."
        raise SettingsError("invalid_settings", " ".join(core.settings.problems), hint)
    return core.payer.wallet or controls.EVERY_WALLET


def require_the_bundles_wallet(core: Core) -> None:
    """Raise if this is a bundle whose wallet is still to be made.

    A freeze or a budget would be stored for every wallet. Once the bundle has its own, only a terminal could lift that.
    """
    if core.settings._is_a_bundle_without_a_wallet:
        message = "There is no wallet yet, so nothing can be paid. Nothing changed."
        raise SettingsError("no_wallet", message, f"{core.settings._how_to_get_a_wallet}.")


def require_the_owner(core: Core, deed: str) -> None:
    """Raise if this process acts as an agent. `deed` completes the sentence "Only the owner can ...".

    Invalid settings are refused too, because they leave in doubt who is acting, and on which chain.
    """
    if core.settings.problems:
        raise SettingsError("invalid_settings", " ".join(core.settings.problems), "Correct this, and try again.")
    if core.agent:
        message = f"Only the owner can {deed}, and this process acts as the agent {core.agent}."
        raise SettingsError("owner_only", message, "If you are the owner, unset X402_AGENT and try again.")


async def warnings_if_misplaced(core: Core, what: str, *, for_one_wallet: bool = True) -> list[str]:
    """Warn if `what`, such as "freeze", was stored in a ledger or for a wallet that has never paid.

    That happens when a shell lacks the settings of the server that it is meant to control.
    """
    if core.sandbox:
        return []
    paying, address = await core.database.read(usage.paying_wallets), core.payer.address
    if not paying:
        return [
            f"This ledger ({core.database.place}) has never paid, which is normal for a new installation. If you have "
            f"programs that already pay, they use another ledger, and this {what} does not reach them. In that case, "
            "set X402_TRUST_DATABASE_URL or X402_TRUST_STATE_DIR as they do, and run this command again."
        ]
    if for_one_wallet and address and core.payer.wallet not in paying:
        others = paying[0] if len(paying) == 1 else f"{paying[0]} and {len(paying) - 1} more"
        return [
            f"This {what} is only for the wallet {address}, which has never paid from this ledger. It does not cover "
            f"the wallets that have: {others}. To cover every wallet, run this command again with X402_PRIVATE_KEY, "
            "X402_PRIVATE_KEY_FILE and X402_SIGNER unset."
        ]
    return []
