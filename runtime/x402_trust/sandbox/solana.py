"""The sandbox's Solana. It settles our kind of transaction as a facilitator does, and answers our RPC calls.

A block takes 0.4 s, no slot is skipped, and a blockhash is its block's number written out in 32 bytes.
"""

import base64
import hashlib
import threading
import time
from typing import TYPE_CHECKING, Any, NamedTuple

from x402_trust.base import solana
from x402_trust.methods.solana.reference import digest_of
from x402_trust.payment.wire import decode_header
from x402_trust.sandbox.chain import PLAY_MONEY, Rejected, reject_for

if TYPE_CHECKING:
    from x402_trust.methods.solana.transaction import Transfer

FEE_PAYER = solana.base58(hashlib.sha256(b"the sandbox's facilitator").digest())
LIFETIME_BLOCKS = 150
_SLOT_SECONDS = 0.4
_BLOCKS_UNTIL_FINAL = 32
_GENESIS_HASH = "5eykt4UsFv8P8NJdTREpY1vzqKqZKvdpKuc147dw2N9d"


class Change(NamedTuple):
    """A transaction, with one wallet's balance before and after it."""

    slot: int
    transaction: bytes
    wallet: str
    before: int
    after: int

    @property
    def id(self) -> str:
        return solana.base58(hashlib.sha512(self.transaction).digest())


class SolanaChain:
    def __init__(self) -> None:
        # By token account, oldest first.
        self.changes: dict[str, list[Change]] = {}
        self._settling = threading.Lock()

    def offer(self, pay_to: str, amount: int) -> dict[str, Any]:
        terms = {"scheme": "exact", "network": solana.NETWORK, "amount": str(amount), "asset": solana.USDC}
        return terms | {"payTo": pay_to, "maxTimeoutSeconds": 60, "extra": {"feePayer": FEE_PAYER}}

    def slot(self) -> int:
        return int(self.now() / _SLOT_SECONDS)

    def now(self) -> float:
        return time.time()

    def balance(self, wallet: str) -> int:
        history = self._history(_token_account(wallet))
        return history[-1].after if history else 0

    def fund(self, wallet: str, units: int = PLAY_MONEY) -> None:
        """Start a wallet's history anew, with a deposit of play money long ago."""
        self.changes[_token_account(wallet)] = [Change(0, wallet.encode(), wallet, 0, units)]

    def collect(self, header: str | None, quote: dict[str, Any]) -> dict[str, Any]:
        """Settle the payment in a header, as a facilitator does, and return the receipt."""
        payment = decode_header(header or "") or {}
        offer = next((offer for offer in quote["accepts"] if offer == payment.get("accepted")), None)
        if offer is None:
            raise Rejected("no_matching_payment_requirements" if header else "payment_required")
        try:
            transaction = base64.b64decode(payment["payload"]["transaction"])
        except (LookupError, TypeError, ValueError):
            raise Rejected("invalid_exact_svm_payload") from None
        with self._settling:
            transfer = self._check(transaction, offer)
            settled = self.settle(transfer, transaction)
        return {"success": True, "transaction": settled, "network": solana.NETWORK, "payer": transfer.payer}

    def settle(self, transfer: "Transfer", transaction: bytes) -> str:
        """Move the money, and return the transaction's id."""
        self._change(transfer.pay_to, transfer.amount, transaction)
        return self._change(transfer.payer, -transfer.amount, transaction).id

    def rpc(self, call: dict[str, Any], lag: float = 0) -> dict[str, Any]:
        """Answer as a node that is `lag` seconds behind the chain."""
        slot, params = self.slot() - int(lag / _SLOT_SECONDS), call["params"]
        first, options = params[0] if params else None, params[1] if len(params) > 1 else {}
        reply: dict[str, Any] = {"jsonrpc": "2.0", "id": call["id"]}
        match call["method"]:
            case "getGenesisHash":
                return reply | {"result": _GENESIS_HASH}
            case "getEpochInfo":
                return reply | {"result": dict.fromkeys(("absoluteSlot", "blockHeight"), slot - _BLOCKS_UNTIL_FINAL)}
            case "getLatestBlockhash":
                # This is the last block that is complete. A transaction lands in a later one.
                value = {"blockhash": _blockhash(slot - 1), "lastValidBlockHeight": slot - 1 + LIFETIME_BLOCKS}
                return reply | {"result": {"context": {"slot": slot - 1}, "value": value}}
            case "getAccountInfo" if slot >= options.get("minContextSlot", 0):
                seen = [change for change in self._history(str(first)) if change.slot <= slot]
                return reply | {"result": {"context": {"slot": slot}, "value": _account(seen[-1]) if seen else None}}
            case "getSignaturesForAddress":
                seen = [change for change in self._history(str(first)) if change.slot <= slot]
                lines = [{"signature": change.id, "slot": change.slot} for change in reversed(seen)]
                start = next((n for n, line in enumerate(lines, 1) if line["signature"] == options.get("before")), 0)
                return reply | {"result": lines[start : start + options["limit"]]}
            case "getTransaction":
                found = [c for history in list(self.changes.values()) for c in history if c.id == first]
                return reply | {"result": _described(found) if found and found[0].slot <= slot else None}
        return reply | {"error": {"code": -32601, "message": "The sandbox cannot answer that."}}

    def _check(self, transaction: bytes, offer: dict[str, Any]) -> "Transfer":
        from x402_trust.methods.solana.transaction import Transfer

        if (transfer := Transfer.proven_by(transaction, offer["payTo"])) is None:
            raise Rejected("invalid_exact_svm_payload")
        age = self.slot() - int.from_bytes(solana.bytes_of(transfer.blockhash))
        landed = {digest_of(change.transaction) for change in self._history(_token_account(transfer.payer))}
        faults = {
            "fee_payer_not_managed_by_facilitator": transfer.fee_payer != offer["extra"]["feePayer"],
            "invalid_exact_svm_payload_memo_mismatch": offer["extra"].get("memo") not in (None, transfer.memo),
            "invalid_exact_svm_payload_amount_insufficient": transfer.amount < int(offer["amount"]),
            # A real facilitator has this one reason for a payment that is used, expired or not covered.
            "transaction_simulation_failed": digest_of(transaction) in landed
            or not 0 < age <= LIFETIME_BLOCKS
            or self.balance(transfer.payer) < transfer.amount,
        }
        reject_for(**faults)
        return transfer

    def _history(self, account: str) -> list[Change]:
        return self.changes.get(account, [])

    def _change(self, wallet: str, units: int, transaction: bytes) -> Change:
        before = self.balance(wallet)
        change = Change(self.slot(), transaction, wallet, before, before + units)
        self.changes.setdefault(_token_account(wallet), []).append(change)
        return change


def _token_account(wallet: str) -> str:
    from x402_trust.methods.solana.transaction import token_account

    return token_account(wallet)


def _account(last: Change) -> dict[str, Any]:
    """A token account begins with the token's address, the owner's and the amount."""
    data = solana.bytes_of(solana.USDC) + solana.bytes_of(last.wallet) + last.after.to_bytes(8, "little")
    return {"data": [base64.b64encode(data).decode(), "base64"]}


def _blockhash(slot: int) -> str:
    return solana.base58(slot.to_bytes(32))


def _described(changes: list[Change]) -> dict[str, Any]:
    def balances(units: list[int]) -> list[dict[str, Any]]:
        amounts = zip(changes, units, strict=True)
        return [{"owner": c.wallet, "mint": solana.USDC, "uiTokenAmount": {"amount": str(n)}} for c, n in amounts]

    before, after = balances([change.before for change in changes]), balances([change.after for change in changes])
    meta = {"err": None, "preTokenBalances": before, "postTokenBalances": after}
    encoded = base64.b64encode(changes[0].transaction).decode()
    return {"slot": changes[0].slot, "transaction": [encoded, "base64"], "meta": meta}
