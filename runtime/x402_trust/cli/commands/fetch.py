"""Buying from a seller, with curl's options."""

from __future__ import annotations

import base64
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from x402_trust.base.text import plain
from x402_trust.cli import files
from x402_trust.cli.exits import Exit
from x402_trust.cli.options import IdempotencyKey, Url
from x402_trust.cli.session import Session
from x402_trust.cli.views import fetching
from x402_trust.errors import ArgumentError

if TYPE_CHECKING:
    from x402_trust import FetchResult


def fetch(
    session: Session,
    url: Url,
    method: Annotated[
        str | None, typer.Option("--request", "-X", metavar="METHOD", help="GET, or POST with -d.")
    ] = None,
    header: Annotated[
        list[str] | None, typer.Option("--header", "-H", metavar="'NAME: VALUE'", help="Repeatable.")
    ] = None,
    data: Annotated[
        list[str] | None, typer.Option("--data", "-d", metavar="TEXT", help="The body; @FILE reads it, and @- stdin.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the body here.")] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the price and the input; pay nothing.")] = False,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the check of the declared input.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Check a seller, pay it once, and print its answer.

    Here --max-usd sets X402_FETCH_MAX_USD, the most that the seller may be paid. A report costs {x402_trust_score}.
    """
    from x402_trust.client.shapes import fetch_json
    from x402_trust.sellers.fetch import describe
    from x402_trust.sellers.request import MAX_BODY_BYTES
    from x402_trust.sellers.result import text_of

    session.cap = "fetch_max_usd"
    screen, path = session.screen, None if output in (None, files.STANDARD_STREAM) else Path(str(output))
    body = _body(data or [], MAX_BODY_BYTES // 2**20)
    call = describe(url, method, header, body, dry_run=dry_run, unchecked=unchecked, idempotency_key=idempotency_key)
    if path:
        files.check_writable(path)
    if screen.interactive:
        call = replace(call, approver=lambda approval: screen.choose(approval.question), asked_by="terminal")
    screen.warn(*session.settings.warnings)
    result = session.run(lambda client: client.buy(call))
    screen.warn(*result.warnings)

    text = text_of(result.content, result.headers.get("content-type"))
    if result.quote:
        screen.json(fetch_json(result)) if screen.as_json else screen.show(fetching.dry_run(result))
        return
    if path:
        _save(path, result)
    if screen.as_json:
        goods = {"bodyBase64": base64.b64encode(result.content).decode()} if text is None else {"body": text}
        screen.json(fetch_json(result) | ({"file": str(path)} if path else goods))
    elif not path:
        _print(session, result, text)
    screen.tell(fetching.fetched(result, kept=not session.sandbox))
    if result.status_code >= 400:
        raise typer.Exit(Exit.SERVICE)


def _body(parts: list[str], megabytes: int) -> str | bytes | None:
    """As with curl, several parts are one form. Text gets the type that it looks like."""
    if not parts:
        return None
    content = b"&".join(
        files.read_bytes(part[1:], megabytes) if part.startswith("@") else part.encode(errors="surrogateescape")
        for part in parts
    )
    return files.as_text(content) or content


def _save(path: Path, result: FetchResult) -> None:
    try:
        files.write_bytes(path, result.content)
    except ArgumentError as error:
        error.payment, error.saved_id = result.payment, result.saved_id
        raise


def _print(session: Session, result: FetchResult, text: str | None) -> None:
    """A pipe gets the very bytes. A terminal would obey a stranger's control characters."""
    if not sys.stdout.isatty():
        session.screen.write(result.content)
    elif text is not None:
        session.screen.write("".join(f"{plain(line)}\n" for line in text.splitlines()))
    else:
        how = f"`x402-trust saved {result.saved_id} --export FILE` writes it" if result.saved_id else "Use -o FILE"
        session.screen.note(f"The answer is not text, so it is not shown. {how}.", "")
