"""What each seller was paid, and what came of it."""

from x402_trust.core import Core
from x402_trust.owner.levels import reconcile, wallets_in_view
from x402_trust.records.owner import SellerRecord
from x402_trust.store import sellers


async def listing(core: Core, offset: int, limit: int) -> list[SellerRecord]:
    """The seller that was paid the most comes first. An agent sees only its own purchases."""
    await reconcile(core, await core.database.read(wallets_in_view, core))
    return await core.database.read(sellers.listing, core.payer.wallet or None, core.agent, offset, limit)
