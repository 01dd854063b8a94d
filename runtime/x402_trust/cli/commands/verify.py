"""The `verify` command, which checks a saved answer or a receipt offline."""

from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.base.money import dollars
from x402_trust.cli import files
from x402_trust.cli.screen import Screen
from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, facts, moment, network
from x402_trust.cli.views.money import not_delivered
from x402_trust.settings import Settings

if TYPE_CHECKING:
    from x402_trust.owner.receipts import CheckedReceipt
    from x402_trust.verification.evidence import Evidence

# The client has the same limit for an answer. It is enough for 500 reports, even when they are pretty-printed, encoded
# as UTF-16 and included twice in an MCP result.
_MEGABYTES = 32


def verify(
    session: Session,
    file: Annotated[str, typer.Argument(metavar="FILE", help="An answer, an MCP result or a receipt; - is stdin.")],
    keys: Annotated[
        str | None, typer.Option(metavar="FILE", help="A key document to trust too. Replaces X402_TRUST_KEYS.")
    ] = None,
) -> None:
    """Check a signed answer or a receipt offline."""
    from x402_trust.owner import receipts
    from x402_trust.verification.evidence import examine, parse

    configured = Settings.from_env(api_base=Settings.api_base).keys
    offline = None if "://" in str(configured) else configured
    document = parse(files.read_text(file, _MEGABYTES))
    # The file is real even with --sandbox, so the output must not be marked as invented data.
    screen = Screen(session.screen.stdout, as_json=session.screen.as_json, sandbox=False)
    if receipts.is_receipt(document):
        _show_receipt(screen, receipts.check(document, keys or offline))
    else:
        _show_answer(screen, examine(document, keys or offline))


def _show_receipt(screen: Screen, checked: "CheckedReceipt") -> None:
    signed, report = checked.receipt["authorization"], checked.receipt["report"]
    if screen.as_json:
        proof = {"report": checked.report.to_json(), "shippedKey": checked.shipped_key} if checked.report else {}
        parts = {"proven": checked.proven, "recorded": checked.recorded}
        delivery = {"delivered": checked.delivered, "httpStatus": checked.http_status}
        screen.json({"verified": True, **parts, **proof, **delivery})
        return
    by_usage = "facilitator" in signed
    terms = f"{'up to ' * by_usage}{dollars(signed['amount'])} to {signed['payTo']} on {network(signed['network'])}"
    proven = [("Authorization", f"{signed['payer']} signed {terms}")]
    if checked.report:
        by = f"{checked.report.key_id} ({_origin(checked.shipped_key)})"
        proven.append(("Report", f"{by} signed {report.get('recommendation')} for {report.get('resource')}"))
    recorded = {
        "payment": "the payment's time, outcome and transaction",
        "delivered": "the digest of what was delivered",
    }
    if by_usage and (payment := checked.receipt["payment"]).get("state") == "settled":
        recorded["payment"] += f", and the charge of {dollars(payment['amount'])}"
    screen.show(
        cell("VERIFIED RECEIPT. Proven by a signature:", "bold green"),
        facts(*proven),
        cell("Only our record, not proven:", "bold yellow"),
        *(cell(f"- {recorded.get(name, f'the {name}')}") for name in checked.recorded),
    )
    if checked.delivered is None:
        screen.show(cell("The receipt does not say whether the answer was delivered.", "yellow"))
    elif not checked.delivered:
        screen.show(cell(f"By that record, the answer was {not_delivered(checked.http_status)}.", "bold red"))


def _origin(shipped_key: bool) -> str:
    return "a key of x402-trust.com" if shipped_key else "from your key document"


def _show_answer(screen: Screen, evidence: "Evidence") -> None:
    answer = evidence.answer
    about = {
        name: value
        for name in ("schemaType", "resource", "query", "recommendation", "score", "generatedAt")
        if isinstance(value := answer.get(name), str | int | float)
    }
    if screen.as_json:
        scope = {"shippedKey": evidence.shipped_key, "pointer": evidence.pointer, "unsigned": evidence.unsigned}
        screen.json({**evidence.verification.to_json(), **scope, "answer": about})
        return
    headline = "SIGNED IN PART: only the answer inside this file is proven." if evidence.unsigned else "VERIFIED"
    screen.show(
        cell(headline, "bold green"),
        facts(
            ("Signed by", f"{evidence.verification.key_id} ({_origin(evidence.shipped_key)})"),
            ("Answer at", evidence.pointer or None),
            ("Type", about.get("schemaType")),
            ("About", about.get("resource", about.get("query"))),
            ("Verdict", about.get("recommendation")),
            ("Score", about.get("score")),
            ("Made", moment(answer.get("generatedAt", answer.get("generated_at")))),
            ("SHA-256", evidence.verification.digest),
            ("Not signed", cell(", ".join(evidence.unsigned), "yellow") if evidence.unsigned else None),
        ),
    )
