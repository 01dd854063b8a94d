"""A receipt ties one payment to the report and the decision behind it, and to what was delivered.

Two of its parts are signed: the service signs the report, and the wallet signs the authorization. The other parts are
our own record. Wherever that record repeats a signed value, the two must agree.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeVar

from pydantic import ConfigDict, Field, ValidationError

from x402_trust.base.money import usd
from x402_trust.base.text import plain
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, VerificationError
from x402_trust.http.strict_json import parse_object
from x402_trust.methods import signed_transfer
from x402_trust.methods.addresses import spelling
from x402_trust.methods.signed_transfer import SignedTransfer
from x402_trust.methods.solana import signed_transaction
from x402_trust.payment.method import Authorization
from x402_trust.records.calls import Record, Verification
from x402_trust.store import statements
from x402_trust.verification.evidence import examine_answer
from x402_trust.verification.subject import endpoint_of

Json = dict[str, Any]
_VERSION_FIELD = "x402TrustReceipt"
_Signed = TypeVar("_Signed")


class _Signing(NamedTuple):
    """How one kind of signature goes into a receipt, and how it is checked."""

    of: Callable[[Authorization, str | None], Json]
    part: type[Record]
    proven_terms: Callable[[Any], Json]


def _signing(method: object) -> _Signing:
    """A receipt's authorization names its method, unless it was signed on an EVM chain."""
    if method == "solana":
        return _Signing(signed_transaction.of, signed_transaction.SignedTransaction, signed_transaction.proven_terms)
    return _Signing(signed_transfer.of, SignedTransfer, signed_transfer.proven_terms)


class _Part(Record):
    model_config = ConfigDict(extra="forbid", strict=True)


class _Receipt(_Part, Generic[_Signed]):
    version: Literal[1] = Field(alias="x402TrustReceipt")
    payment: Json
    authorization: _Signed
    quote: Json | None
    decision: Json | None
    report: Json | None
    delivered: Json | None


@dataclass(frozen=True)
class CheckedReceipt:
    """A receipt that has passed `check`.

    `proven` names the parts that a signature proves, and `recorded` names the parts that are only our own record.
    `report` is the verification of the receipt's report, if it has one. `shipped_key` says that the report's signing
    key is one of those that ship with this package.
    """

    receipt: Json
    proven: list[str]
    recorded: list[str]
    report: Verification | None
    shipped_key: bool

    @property
    def delivered(self) -> bool | None:
        """Whether the seller delivered, or None if the receipt does not say.

        A receipt from release 0.1 has no such field. It shows a delivery only by holding the answer's digest.
        """
        said = self.receipt["payment"].get("delivered")
        return said if isinstance(said, bool) else True if self.receipt["delivered"] else None

    @property
    def http_status(self) -> int | None:
        status = self.receipt["payment"].get("httpStatus", (self.receipt["delivered"] or {}).get("status"))
        return status if type(status) is int else None


async def details(core: Core, payment_id: int) -> statements.PaymentDetails:
    found = await core.database.read(statements.details, core.agent, payment_id) if payment_id < 2**63 else None
    if found is None:
        hint = "`x402-trust spend --output -` lists the payments with their ids."
        raise ArgumentError("unknown_payment", f"There is no payment {payment_id}.", hint)
    return found


async def make(core: Core, payment_id: int) -> Json:
    found = await details(core, payment_id)
    entry, decision = found.entry, found.decision
    if entry.state in ("sent", "unknown"):
        entry = await core.payer.reconciler.resolved(entry)
    quote = report = None
    if decision:
        quote = {**decision.pop("offer"), "sha256": decision.pop("quoteSha256")}
        report = parse_object(found.report) if found.report else None
        decision["reportSha256"] = report and report["signature"]["digest"]
    # The seller's error text is left out, because it can repeat parts of the caller's request.
    payment = {name: value for name, value in entry.payment.to_json().items() if name != "errorReason"}
    parts = {"quote": quote, "decision": decision, "report": report, "delivered": found.delivered}
    return {
        _VERSION_FIELD: 1,
        "payment": payment,
        "authorization": _signing(entry.terms.method).of(entry.terms, found.signature),
        **parts,
    }


def has_a_checkable_signature(receipt: Json) -> bool:
    """Whether a receipt from `make` holds a signature that `check` can verify offline."""
    authorization = receipt["authorization"]
    return authorization.get("signedBy") == "key" or bool(authorization.get("transaction"))


def is_receipt(document: Json) -> bool:
    """Tell a receipt, even a damaged one, from an answer that the service signed."""
    return "signature" not in document and bool(document.keys() & {_VERSION_FIELD, "authorization"})


def check(document: Json, keys: str | Path | None) -> CheckedReceipt:
    given = document.get("authorization")
    signing = _signing(given.get("method") if isinstance(given, dict) else None)
    try:
        receipt = _Receipt[signing.part].model_validate(document, by_name=False)  # type: ignore[name-defined]
    except ValidationError as error:
        place = ".".join(map(str, error.errors()[0]["loc"]))
        raise _damaged(f"{plain(place, 80)} is missing, unknown or malformed") from None
    _check_authorization(receipt, signing.proven_terms(receipt.authorization))
    proven = ["authorization"]
    evidence = examine_answer(receipt.report, keys) if receipt.report is not None else None
    if (evidence and evidence.verification.digest) != (receipt.decision or {}).get("reportSha256"):
        raise _damaged("its report is not the one that its decision rested on")
    if evidence and receipt.decision:
        report, decision = evidence.answer, receipt.decision
        _agree("decision", decision, {name: report.get(name) for name in ("recommendation", "score", "grade")})
        if {endpoint_of(decision.get("endpoint")), endpoint_of(receipt.payment.get("subject"))} != {
            endpoint_of(report.get("resource"))
        }:
            raise _damaged("its report is about another endpoint")
        proven.append("report")
    recorded = [name for name in ("payment", "quote", "decision", "delivered") if document[name] is not None]
    return CheckedReceipt(
        document, proven, recorded, evidence.verification if evidence else None, bool(evidence and evidence.shipped_key)
    )


def _check_authorization(receipt: _Receipt[Any], signed: Json) -> None:
    of_both = {name: signed[name] for name in ("network", "payTo", "amount")} | {
        "amountUsd": float(usd(signed["amount"]))
    }
    of_the_payment = of_both | {name: signed[name] for name in ("payer", "nonce", "validBefore")}
    of_the_payment |= {"maxAmount": None, "maxAmountUsd": None}
    if "facilitator" in signed:
        # The signature proves only the maximum. The charge is our own record, and cannot be above it.
        charge = receipt.payment.get("amount")
        if type(charge) is not int or not 0 <= charge <= signed["amount"]:
            raise _damaged("payment.amount is not within the maximum that was signed")
        of_the_payment |= {"maxAmount": of_both["amount"], "maxAmountUsd": of_both["amountUsd"]}
        of_the_payment |= {"amount": charge, "amountUsd": float(usd(charge))}
    _agree("payment", receipt.payment, of_the_payment)
    if receipt.quote is not None:
        _agree("quote", receipt.quote, of_both | {"asset": signed["asset"]})


def _agree(name: str, part: Json, signed: Json) -> None:
    for field, value in signed.items():
        if part.get(field) != value and spelling(str(part.get(field))) != spelling(str(value)):
            raise _damaged(f"{name}.{field} differs from what was signed")


def _damaged(how: str) -> VerificationError:
    return VerificationError("damaged_receipt", f"The receipt is damaged: {how}.", "Do not rely on it.")
