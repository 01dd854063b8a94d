"""The two contracts through which `upto` is paid, and reading their part of the chain.

Permit2 lets the spender that we sign for send the money anywhere. Only the proxy holds it to the payee. So both
addresses are constants here, and are never taken from a quote.
"""

import re
from typing import NamedTuple

from x402_trust.base.chains import Chain
from x402_trust.methods.evm.rpc import Call, Rpc

PERMIT2 = "0x000000000022D473030F116dDEE9F6B43aC78BA3"
PROXY = "0x4020A4f3b7b90ccA423B9fabCc0CE57C6C240002"

NONCE_BITMAP = "0x4fe02b44"
# The proxy's two functions. `settleWithPermit` has five words of a permit before the arguments of `settle`.
SETTLE, SETTLE_WITH_PERMIT = "0xff11e7b4", "0x016c1748"
_WORDS_BEFORE = {SETTLE: 0, SETTLE_WITH_PERMIT: 5}


class Redemption(NamedTuple):
    """The payment that a transaction redeems. Both are in lower case."""

    payer: str
    nonce: str


async def is_used(rpc: Rpc, chain: Chain, payer: str, nonce: str, block: int | None) -> bool:
    word, bit = divmod(int(nonce, 16), 256)
    return bool(await rpc.read(chain, PERMIT2, NONCE_BITMAP, payer, hex(word), block=block) >> bit & 1)


def redemption_in(call: Call | None) -> Redemption | None:
    """The payment that this call redeems if it succeeds, or None if it is not a direct call of the proxy.

    No log holds a Permit2 nonce, so it is read from its place in the call. To find it just anywhere in a call would
    prove nothing, because a seller can add any bytes to the call that redeems another, cheaper payment.
    """
    if call is None or call.contract != PROXY.lower() or call.data[:10] not in _WORDS_BEFORE:
        return None
    # The arguments of `settle` begin: token, maximum, nonce, deadline, charge, payer.
    words = re.findall("[0-9a-f]{64}", call.data[10:1000])[_WORDS_BEFORE[call.data[:10]] :]
    return Redemption(f"0x{words[5][24:]}", f"0x{words[2]}") if len(words) > 5 else None
