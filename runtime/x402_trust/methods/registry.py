"""Every way of paying. To add one, implement `Method` and list it here."""

from collections.abc import Callable
from typing import NamedTuple

from x402_trust.http.transport import Transport
from x402_trust.methods.eip3009.method import Eip3009
from x402_trust.methods.evm.rpc import Rpc
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.methods.solana.method import Solana
from x402_trust.methods.upto.method import Upto
from x402_trust.payment.method import Method
from x402_trust.settings import Settings


class Parts(NamedTuple):
    """What a method is built from."""

    settings: Settings
    wallet: Wallet | None
    rpc: Rpc
    transport: Transport


METHODS: list[Callable[[Parts], Method]] = [
    lambda parts: Eip3009(parts.settings._limits, parts.wallet, parts.rpc),
    lambda parts: Upto(parts.settings._limits, parts.wallet, parts.rpc),
    lambda parts: Solana(parts.settings, parts.transport),
]
