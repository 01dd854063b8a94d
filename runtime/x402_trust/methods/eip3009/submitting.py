"""The two ways to put a signed transfer on the chain ourselves: with the wallet's ETH, or through a facilitator.

Both submit the same authorization, which the token accepts only once. Only the chain can prove the outcome.
"""

import json
import re
from typing import NamedTuple

from x402_trust.base.chains import Chain
from x402_trust.errors import X402TrustError
from x402_trust.http.strict_json import parse_object
from x402_trust.http.transport import Transport
from x402_trust.methods.addresses import checksummed
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm.rpc import Rpc
from x402_trust.methods.evm.wallet import Wallet
from x402_trust.payment.method import MAX_VALIDITY_SECONDS, RpcError

# Ample for one transfer. Gas that is not used is not charged.
_GAS = 150_000
# Base also charges for publishing a transaction on Ethereum, and that fee is not part of the gas. This is in wei.
_PUBLISHING_FEE = 10**12
# The node names the price of gas. This limit, 0.001 ETH, keeps a faulty node from using up the wallet's ETH.
MAX_FEE = 10**15
_MAX_REPLY_BYTES = 64 * 1024


class Fee(NamedTuple):
    """Prices for one unit of gas, in wei."""

    max_price: int
    tip: int

    @property
    def at_most(self) -> int:
        return _GAS * self.max_price + _PUBLISHING_FEE


class Failure(NamedTuple):
    """Why a submission did not succeed, as a sentence. `may_arrive` is True if only the reply may have been lost."""

    problem: str
    may_arrive: bool


async def current_fee(rpc: Rpc, chain: Chain) -> Fee:
    price, tip = await rpc.gas_prices(chain)
    # Twice today's price leaves room for it to rise. Only the price in the transaction's block is charged.
    return Fee(2 * price, min(tip, price))


async def with_eth(rpc: Rpc, wallet: Wallet, transfer: Transfer, signature: bytes) -> Failure | None:
    chain = transfer.chain
    try:
        fee = await current_fee(rpc, chain)
        if fee.at_most > MAX_FEE:
            return Failure("The RPC named a network fee above 0.001 ETH, which we do not pay.", may_arrive=False)
        transaction = {
            "chainId": chain.id,
            "nonce": await rpc.transaction_count(chain, wallet.address),
            "to": chain.usdc,
            "value": 0,
            "data": transfer.calldata(signature),
            "gas": _GAS,
            "maxFeePerGas": fee.max_price,
            "maxPriorityFeePerGas": fee.tip,
        }
        signed = await wallet.sign_transaction(transaction)
    except RpcError as error:
        return Failure(f"The RPC {error}.", may_arrive=False)
    except X402TrustError as error:
        return Failure(error.message, may_arrive=False)
    try:
        await rpc.send_transaction(chain, signed)
    except RpcError as error:
        return Failure(f"The RPC {error} when it was given the transaction.", may_arrive=True)
    return None


async def through_facilitator(
    transport: Transport, url: str, transfer: Transfer, signature: bytes, seconds: float
) -> Failure | None:
    """Ask a facilitator to settle the transfer, as a seller would. We write the seller's requirements ourselves."""
    chain = transfer.chain
    requirements = {
        "scheme": "exact",
        "network": chain.network,
        "amount": str(transfer.amount),
        "asset": chain.usdc,
        "payTo": checksummed(transfer.pay_to),
        "maxTimeoutSeconds": MAX_VALIDITY_SECONDS,
        "extra": {"name": chain.usdc_name, "version": "2"},
    }
    payment = {"x402Version": 2, "accepted": requirements, "payload": transfer.payload(signature)}
    body = json.dumps({"x402Version": 2, "paymentPayload": payment, "paymentRequirements": requirements}).encode()
    base, mark, query = url.partition("?")
    try:
        reply = await transport.send(
            "POST", f"{base.rstrip('/')}/settle{mark}{query}", body=body, seconds=seconds, max_bytes=_MAX_REPLY_BYTES
        )
    except X402TrustError as error:
        return Failure(f"The facilitator gave no answer ({error.reason}).", may_arrive=error.reason != "unreachable")
    try:
        answer = parse_object(reply.body)
    except X402TrustError:
        answer = {}
    if reply.ok and answer.get("success") is True:
        return None
    # Only a reason code is kept. Free text could repeat an API key from the facilitator's URL.
    reason = answer.get("errorReason")
    why = reason if isinstance(reason, str) and re.fullmatch(r"[a-z_]{1,80}", reason) else f"HTTP {reply.status}"
    return Failure(f"The facilitator did not settle the transfer ({why}).", may_arrive=reply.status >= 500)
