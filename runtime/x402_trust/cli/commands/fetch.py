"""The `fetch` command, which buys from a seller. Its options are modelled on curl's."""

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
from x402_trust.cli.views.declared import declared
from x402_trust.cli.views.obstacles import SET_A_FETCH_CAP
from x402_trust.cli.waiting import DelayedNote
from x402_trust.errors import ArgumentError, PaymentRequiredError, X402TrustError, with_facts
from x402_trust.payment import handover
from x402_trust.sandbox.advice import for_the_sandbox

if TYPE_CHECKING:
    from x402_trust import Approval, FetchResult
    from x402_trust.records.approval import Choice
    from x402_trust.sellers.fetch import Fetch

_STILL_WAITING = "Still waiting for an answer. A seller that has been paid may take about five minutes."
# A dry run signs nothing. So if the user has set no cap, it is safe to run it with a cap that no price reaches.
_NO_CAP_USD = "1000000"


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
    include: Annotated[bool, typer.Option("--include", "-i", help="Print the status and headers first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the price, the input and any obstacles.")] = False,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the check of the declared input.")] = False,
    idempotency_key: IdempotencyKey = None,
) -> None:
    """Check a seller, pay it once, and print its answer.

    --max-usd limits the seller's price. A report on the seller costs {x402_trust_score} on top, and is then reused.
    --dry-run pays nothing, and needs neither a wallet nor a cap.
    """
    from x402_trust.client.shapes import fetch_json
    from x402_trust.records.fetch import text_of
    from x402_trust.sellers.fetch import describe
    from x402_trust.sellers.request import MAX_BODY_BYTES

    session.is_fetch = True
    screen, path = session.screen, None if output in (None, files.STANDARD_STREAM) else Path(str(output))
    body = _body(data or [], MAX_BODY_BYTES // 2**20)
    call = describe(url, method, header, body, dry_run=dry_run, unchecked=unchecked, idempotency_key=idempotency_key)
    if path:
        files.check_writable(path)
    screen.warn(*session.settings.warnings)
    prints_headers = include and not screen.as_json
    try:
        lacks_cap = session.settings.fetch_max_usd is None and not session.sandbox
        result = _dry_run_without_a_cap(session, call) if dry_run and lacks_cap else _buy(session, call)
    except X402TrustError as error:
        if isinstance(error, PaymentRequiredError) and error.quote and (dry_run or error.reason == "invalid_input"):
            screen.tell(declared(error.input))
        if prints_headers and error.response:
            _print_head(session, error.response)
        if session.sandbox:
            raise for_the_sandbox(error, "In a terminal, this command asks you.") from None
        raise
    screen.warn(*result.warnings)

    text = text_of(result.content, result.headers.get("content-type"))
    if result.quote:
        screen.json(fetch_json(result)) if screen.as_json else screen.show(fetching.dry_run(result))
        return
    if prints_headers:
        _print_head(session, result)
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


def _buy(session: Session, call: Fetch) -> FetchResult:
    screen = session.screen
    waiting = DelayedNote(screen, 3, _STILL_WAITING)

    def ask(approval: Approval) -> Choice | None:
        with waiting.paused():
            return screen.choose(approval.question)

    if screen.interactive:
        call = replace(call, approver=ask, asked_by="terminal")
    with waiting:
        return session.run(lambda client: client.buy(call))


def _dry_run_without_a_cap(session: Session, call: Fetch) -> FetchResult:
    """Let sellers try their own endpoint without any settings. The missing cap is listed as one more obstacle."""
    from x402_trust import Obstacle
    from x402_trust.payment.policy import obstacles_in

    off = Obstacle(reason="fetch_off", message="A real purchase needs a cap, and none is set.", hint=SET_A_FETCH_CAP)
    session.settings = replace(session.settings, fetch_max_usd=_NO_CAP_USD)
    try:
        result = _buy(session, call)
    except PaymentRequiredError as refusal:
        raise with_facts(refusal, obstacles=(*obstacles_in([refusal]), off)) from None
    return replace(result, obstacles=(*result.obstacles, off))


def _body(parts: list[str], megabytes: int) -> str | bytes | None:
    """Join the -d options with `&`, as curl does.

    The body is returned as a string if it is text, so that its content type can be guessed from what it looks like.
    """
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
        # The payment stays open, so the same command with another path gets the answer free.
        handover.keep_open()
        raise with_facts(error, payment=result.payment, saved_id=result.saved_id) from None


def _print_head(session: Session, reply: FetchResult) -> None:
    from x402_trust.sellers.headers import worth_showing

    head = fetching.head(reply.status_code, reply.headers.get("content-type"), worth_showing(reply.headers))
    session.screen.write("\n".join(head) + "\n\n")


def _print(session: Session, result: FetchResult, text: str | None) -> None:
    """Write the exact bytes to a pipe. For a terminal, remove the control characters, which it would act on."""
    if not sys.stdout.isatty():
        session.screen.write(result.content)
    elif text is not None:
        session.screen.write("".join(f"{plain(line)}\n" for line in text.splitlines()))
    else:
        how = f"`x402-trust saved {result.saved_id} --export FILE` writes it" if result.saved_id else "Use -o FILE"
        session.screen.note(f"The answer is not text, so it is not shown. {how}.", "")
