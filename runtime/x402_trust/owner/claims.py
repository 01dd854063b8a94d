"""A claim asks a seller to refund what it charged and never delivered. It is a zip of a letter and the receipts."""

import io
import json
import time
import zipfile
from pathlib import Path
from typing import Any

from x402_trust.base import urls
from x402_trust.base.chains import name_of
from x402_trust.base.money import dollars, usd
from x402_trust.base.text import plain
from x402_trust.core import Core
from x402_trust.errors import ArgumentError, SettingsError
from x402_trust.files import write_private
from x402_trust.methods.evm import accounts
from x402_trust.owner import receipts, statements
from x402_trust.payment.ledger import HEARTBEAT_TIMEOUT_SECONDS, Entry
from x402_trust.records.owner import ClaimRecord

# These fields of a receipt name the owner's agents and people, which the seller has no need to know.
_INTERNAL_FIELDS = {"payment": ("agent",), "decision": ("agent", "approvalId", "approvedBy")}
_LETTER = """\
To the operator of {host}

We paid your service through x402. By our records, each payment below was charged, and we did not receive what it paid \
for. The total is {total} in USDC.

Please refund each payment to the address that it came from, or tell us how to get the answer without paying again.

{payments}

Each receipt holds the authorization that our wallet signed. You can confirm the charge on the blockchain by its \
transaction, or by the payer's address and the nonce. `x402-trust verify FILE` checks a receipt's signatures.
"""


async def write(core: Core, host: str, path: Path, period: statements.Period) -> ClaimRecord:
    """Write the claim against one host, without its subdomains, to a new file. Nothing is sent to anyone."""
    if not accounts.is_installed():
        message = "A claim's receipts need the package eth-account, which x402-trust-slim does not install."
        raise SettingsError("invalid_settings", message, "Install it, or use the command `x402-trust claim`.")
    found = [entry for entry in await statements.undelivered(core, period) if _host_of(entry) == host]
    # The chain can show a charge while a call is still waiting for the answer.
    entries = [
        entry for entry in found if not entry.had_heartbeat_within(HEARTBEAT_TIMEOUT_SECONDS, core.database.time())
    ]
    if not entries:
        message = f"No payment to {host} is known to have been charged without an answer."
        hint = "`x402-trust spend --undelivered` lists such payments. A payment with an unknown outcome is not one."
        raise ArgumentError("nothing_to_claim", message, hint)

    content, unproven, total = io.BytesIO(), [], sum(entry.payment.amount or 0 for entry in entries)
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        listed = "\n\n".join(map(_described, entries))
        archive.writestr("letter.txt", _LETTER.format(host=host, total=dollars(total), payments=listed))
        for entry in entries:
            receipt = _for_the_seller(await receipts.make(core, entry.id))
            archive.writestr(_receipt_name(entry), json.dumps(receipt, indent=2) + "\n")
            if not receipts.has_a_checkable_signature(receipt):
                unproven.append(entry)
    write_private(path, content.getvalue())

    repeatable = [entry for entry in entries if not entry.closed and core.payer.seconds_to_repeat(entry.terms)]
    warnings = [
        *(f"{_receipt_name(entry)} has no signature that `verify` can check offline." for entry in unproven),
        *(f"Payment {entry.id} is recent, so repeating its call may still bring the answer." for entry in repeatable),
    ]
    payments = [entry.payment for entry in entries]
    return ClaimRecord(host=host, file=str(path), amount_usd=usd(total), payments=payments, warnings=warnings)


def _host_of(entry: Entry) -> str:
    return urls.host(urls.parse(entry.seller))


def _receipt_name(entry: Entry) -> str:
    return f"receipt-{entry.id}.json"


def _for_the_seller(receipt: dict[str, Any]) -> dict[str, Any]:
    for part, names in _INTERNAL_FIELDS.items():
        if receipt[part]:
            receipt[part] = {name: value for name, value in receipt[part].items() if name not in names}
    return receipt


def _described(entry: Entry) -> str:
    payment = entry.payment
    facts = {
        "For": payment.subject or payment.tool,
        "Outcome": _outcome(entry),
        "From": payment.payer,
        "To": payment.pay_to,
        "Transaction": payment.transaction,
        "Nonce": payment.nonce,
        "Receipt": _receipt_name(entry),
    }
    moment = time.strftime("%Y-%m-%d %H:%M:%S UTC", time.gmtime((payment.created_at or 0) // 1000))
    head = f"{dollars(payment.amount or 0)} on {name_of(entry.terms.network)}, {moment}"
    return "\n".join([head, *(f"  {name}: {plain(value)}" for name, value in facts.items() if value)])


def _outcome(entry: Entry) -> str:
    if entry.partial_id:
        return "the answer broke off before its end"
    status = entry.payment.http_status
    return f"HTTP {status}, without a complete answer" if status else "we have no reply on record"
