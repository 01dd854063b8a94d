"""The sandbox's USDC. It checks and settles authorizations as the real token does, and answers our RPC calls."""

import hashlib
import threading
import time
from collections import defaultdict
from typing import Any, NamedTuple

from x402_trust.base.chains import BASE, Chain
from x402_trust.methods.addresses import spelling
from x402_trust.methods.eip3009.transfer import Transfer
from x402_trust.methods.evm.permit2 import PROXY
from x402_trust.methods.evm.rpc import AUTHORIZATION_STATE, BALANCE_OF, topic
from x402_trust.methods.evm.token_log import AUTHORIZATION_USED, TRANSFER
from x402_trust.methods.evm.usdc import SETTLING_SECONDS
from x402_trust.payment.wire import decode_header, encode_header
from x402_trust.sandbox.permit2 import FACILITATOR, Allowances, Capped

PLAY_MONEY = 100_000_000
_BLOCK_SECONDS = 2


class Rejected(Exception):
    """A payment was refused. The message is the reason code that an x402 facilitator would give."""


class Settlement(NamedTuple):
    block: int
    transaction: str
    terms: Transfer
    # For a payment by usage: the data of the call to the proxy.
    calldata: str | None = None


class Token:
    def __init__(self, chain: Chain = BASE) -> None:
        self.chain = chain
        self.balances: dict[str, int] = defaultdict(lambda: PLAY_MONEY)
        self.used: set[tuple[str, str]] = set()
        self.history: list[Settlement] = []
        self.allowances = Allowances()
        self._settling = threading.Lock()

    def offer(self, pay_to: str, amount: int) -> dict[str, Any]:
        terms = {"scheme": "exact", "network": self.chain.network, "amount": str(amount), "asset": self.chain.usdc}
        domain = {"name": self.chain.usdc_name, "version": "2"}
        return terms | {"payTo": pay_to, "maxTimeoutSeconds": 300, "extra": domain}

    def offer_by_usage(self, pay_to: str, maximum: int) -> dict[str, Any]:
        offer = self.offer(pay_to, maximum)
        extra = offer["extra"] | {"assetTransferMethod": "permit2", "facilitatorAddress": FACILITATOR}
        return offer | {"scheme": "upto", "extra": extra}

    def verify(self, header: str | None, quote: dict[str, Any]) -> Capped:
        """Check a payment by usage before the seller's work, as a facilitator does."""
        payment, offer = _payment_and_offer(header, quote)
        try:
            capped = Capped.of(payment, self.chain)
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise Rejected("invalid_payload") from None
        signed = capped.transfer
        reject_for(
            invalid_permit2_recipient_mismatch=signed.pay_to != spelling(offer["payTo"]),
            upto_facilitator_mismatch=signed.facilitator != FACILITATOR,
            permit2_amount_mismatch=signed.maximum != int(offer["amount"]),
            permit2_deadline_expired=signed.deadline < self.now() + SETTLING_SECONDS,
        )
        self._check_charge(capped, signed.maximum)
        return capped

    def charge(self, payment: Capped, amount: int) -> dict[str, Any]:
        """Take this much of a payment by usage, and return the receipt. A charge of zero leaves the payment usable."""
        transaction = ""
        if amount:
            with self._settling:
                self._check_charge(payment, amount)
                self.allowances.spend(payment, amount)
                transaction = self.settle(payment.taking(amount))
                self.history[-1] = self.history[-1]._replace(calldata=payment.calldata(amount))
        receipt = {"success": True, "transaction": transaction, "network": self.chain.network}
        return receipt | {"payer": payment.transfer.payer, "amount": str(amount)}

    def _check_charge(self, payment: Capped, amount: int) -> None:
        signed = payment.transfer
        reject_for(
            invalid_permit2_signature=payment.signer != signed.payer,
            permit2_nonce_already_used=(signed.payer, payment.taking(amount).nonce) in self.used,
            permit2_deadline_expired=signed.deadline < self.now(),
            upto_amount_exceeds_permitted=amount > signed.maximum,
            permit2_insufficient_balance=self.balances[signed.payer] < amount,
            permit2_allowance_required=self.allowances.after_the_permit(payment) < amount,
        )

    def collect(self, header: str | None, quote: dict[str, Any]) -> dict[str, Any]:
        """Settle the payment in a header, as a facilitator does, and return the receipt."""
        payment, offer = _payment_and_offer(header, quote)
        with self._settling:
            terms = self.check(payment, offer["payTo"], int(offer["amount"]))
            transaction = self.settle(terms)
        return {"success": True, "transaction": transaction, "network": offer["network"], "payer": terms.payer}

    def facilitate(self, request: dict[str, Any]) -> dict[str, Any]:
        """Answer a facilitator's `/settle`."""
        offer = request["paymentRequirements"]
        try:
            return self.collect(encode_header(request["paymentPayload"]), {"accepts": [offer]})
        except Rejected as rejected:
            return {"success": False, "errorReason": str(rejected), "transaction": "", "network": offer["network"]}

    def now(self) -> int:
        return int(time.time())

    def check(self, payment: dict[str, Any] | None, pay_to: str, amount: int) -> Transfer:
        """Return the payment's authorization if it would settle on these terms, and otherwise raise `Rejected`."""
        try:
            payload = (payment or {})["payload"]
            given = payload["authorization"]
            terms = Transfer(
                self.chain,
                spelling(given["from"]),
                given["to"],
                int(given["value"]),
                int(given["validBefore"]),
                given["nonce"],
            )
            signer = terms.signer(bytes.fromhex(payload["signature"].removeprefix("0x")))
        except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
            raise Rejected("invalid_payload") from None
        faults = {
            "invalid_exact_evm_payload_signature": signer != terms.payer,
            "invalid_exact_evm_payload_recipient_mismatch": spelling(terms.pay_to) != spelling(pay_to),
            "invalid_exact_evm_payload_authorization_value": terms.amount != amount,
            "invalid_exact_evm_nonce_already_used": (terms.payer, terms.nonce) in self.used,
            "invalid_exact_evm_payload_authorization_valid_before": terms.valid_before < self.now() + SETTLING_SECONDS,
            "insufficient_funds": self.balances[terms.payer] < amount,
        }
        reject_for(**faults)
        return terms

    def settle(self, terms: Transfer) -> str:
        """Move the money, and return the transaction's hash."""
        self.used.add((terms.payer, terms.nonce))
        self.balances[terms.payer] -= terms.amount
        self.balances[spelling(terms.pay_to)] += terms.amount
        transaction = f"0x{hashlib.sha256(terms.nonce.encode()).hexdigest()}"
        self.history.append(Settlement(self.now() // _BLOCK_SECONDS, transaction, terms))
        return transaction

    def rpc(self, call: dict[str, Any]) -> dict[str, Any]:
        data = call["params"][0]["data"] if call["method"] == "eth_call" else ""
        address = f"0x{data[34:74]}"
        result: object
        if call["method"] == "eth_chainId":
            result = hex(self.chain.id)
        elif call["method"] == "eth_getBlockByNumber":
            moment = self.now() if call["params"][0] == "latest" else int(call["params"][0], 16) * _BLOCK_SECONDS
            result = {"number": hex(moment // _BLOCK_SECONDS), "timestamp": hex(moment)}
        elif call["method"] == "eth_getBalance":
            result = "0x0"
        elif call["method"] == "eth_getLogs":
            result = self._logs(call["params"][0])
        elif call["method"] in ("eth_getTransactionByHash", "eth_getTransactionReceipt"):
            result = self._transaction(call["params"][0])
        elif (number := self.allowances.read(data, self.used)) is not None:
            result = f"0x{number:064x}"
        elif data.startswith(BALANCE_OF):
            result = f"0x{self._balance(address, call['params'][1]):064x}"
        elif data.startswith(AUTHORIZATION_STATE):
            result = f"0x{(address, f'0x{data[74:]}') in self.used:064x}"
        else:
            return {"jsonrpc": "2.0", "id": call["id"], "error": {"code": -32601, "message": "Method not found"}}
        return {"jsonrpc": "2.0", "id": call["id"], "result": result}

    def _balance(self, address: str, block: str) -> int:
        later = [] if block == "latest" else [each.terms for each in self.history if each.block > int(block, 16)]
        sent = sum(terms.amount for terms in later if terms.payer == address)
        received = sum(terms.amount for terms in later if spelling(terms.pay_to) == address)
        return self.balances[address] + sent - received

    def _transaction(self, wanted: str) -> dict[str, Any] | None:
        """The fields that we read of a transaction and of its receipt."""
        if (found := next((each for each in reversed(self.history) if each.transaction == wanted), None)) is None:
            return None
        logs = self._logs({"fromBlock": hex(found.block), "toBlock": hex(found.block), "topics": []})
        call = {"to": PROXY if found.calldata else self.chain.usdc, "input": found.calldata or "0x"}
        return call | {"logs": [log for log in logs if log["transactionHash"] == wanted]}

    def _logs(self, wanted: dict[str, Any]) -> list[dict[str, Any]]:
        logs = []
        for number, (block, transaction, terms, calldata) in enumerate(self.history):
            if not int(wanted["fromBlock"], 16) <= block <= int(wanted["toBlock"], 16):
                continue
            place = {"address": self.chain.usdc, "blockNumber": hex(block), "transactionHash": transaction}
            used = [AUTHORIZATION_USED, topic(terms.payer), terms.nonce]
            moved = [TRANSFER, topic(terms.payer), topic(terms.pay_to)]
            events = [*([] if calldata else [(used, "0x")]), (moved, f"0x{terms.amount:064x}")]
            for index, (topics, data) in enumerate(events, 2 * number):
                # A filter for a topic is None for any value, or one value, or a list of values.
                if all(one is None or has in one for one, has in zip(wanted["topics"], topics, strict=False)):
                    logs.append(place | {"logIndex": hex(index), "topics": topics, "data": data})
        return logs


def _payment_and_offer(header: str | None, quote: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    if header is None:
        raise Rejected("payment_required")
    payment = decode_header(header) or {}
    offer = next((offer for offer in quote["accepts"] if offer == payment.get("accepted")), None)
    if offer is None:
        raise Rejected("no_matching_payment_requirements")
    return payment, offer


def reject_for(**faults: bool) -> None:
    """Raise `Rejected` with the name of the first fault that holds."""
    if reason := next((reason for reason, found in faults.items() if found), None):
        raise Rejected(reason)
