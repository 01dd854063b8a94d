"""The offline check of a saved answer."""

from typing import Annotated

import typer

from x402_trust.cli import files
from x402_trust.cli.screen import Screen
from x402_trust.cli.session import Session
from x402_trust.cli.views.cells import cell, facts, moment
from x402_trust.settings import Settings

# As much as the client reads of an answer. Pretty-printed, as UTF-16 and twice over in an MCP result, 500 reports fit.
_MEGABYTES = 32


def verify(
    session: Session,
    file: Annotated[str, typer.Argument(metavar="FILE", help="An answer, or an MCP result with one; - is stdin.")],
    keys: Annotated[
        str | None, typer.Option(metavar="FILE", help="A key document to trust too. Replaces X402_TRUST_KEYS.")
    ] = None,
) -> None:
    """Check a signed answer offline."""
    from x402_trust.client.evidence import examine

    configured = Settings.from_env(api_base=Settings.api_base).keys
    offline = None if "://" in str(configured) else configured
    evidence = examine(files.read_text(file, _MEGABYTES), keys or offline)
    # The file is real, whether or not --sandbox was given.
    answer, screen = evidence.answer, Screen(as_json=session.screen.as_json, sandbox=False)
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
    origin = "a key of x402-trust.com" if evidence.shipped_key else "from your key document"
    screen.show(
        cell(headline, "bold green"),
        facts(
            ("Signed by", f"{evidence.verification.key_id} ({origin})"),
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
