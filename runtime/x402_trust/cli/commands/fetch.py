"""The `fetch` command, which buys from a seller. Its options are modelled on curl's."""

from __future__ import annotations

import base64
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from itertools import chain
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
from x402_trust.files import NewFile
from x402_trust.sandbox.advice import for_the_sandbox

if TYPE_CHECKING:
    from x402_trust import Approval, FetchResult, Stream
    from x402_trust.records.approval import Choice
    from x402_trust.sellers.fetch import Fetch

_STILL_WAITING = "Still waiting for an answer. A seller that has been paid may take about five minutes."
_PROGRESS_SECONDS = 10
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
    form: Annotated[
        list[str] | None, typer.Option("--form", "-F", metavar="NAME=VALUE", help="A form field; NAME=@FILE uploads.")
    ] = None,
    output: Annotated[str | None, typer.Option("--output", "-o", metavar="FILE", help="Write the body here.")] = None,
    include: Annotated[bool, typer.Option("--include", "-i", help="Print the status and headers first.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the price, the input and any obstacles.")] = False,
    unchecked: Annotated[bool, typer.Option("--unchecked", help="Skip the check of the declared input.")] = False,
    wait: Annotated[int | None, typer.Option(metavar="SECONDS", help="Wait this long for a seller's job.")] = None,
    idempotency_key: IdempotencyKey = None,
    purpose: Annotated[str | None, typer.Option(metavar="TEXT", help="Why, for a person who must approve.")] = None,
) -> None:
    """Check a seller, pay it once, and print its answer.

    --max-usd limits the seller's price. A report on the seller costs {x402_trust_score} on top, and is then reused.
    --dry-run pays nothing, and needs neither a wallet nor a cap.
    """
    from x402_trust.cli import forms
    from x402_trust.sellers.fetch import describe
    from x402_trust.sellers.request import MAX_BODY_BYTES

    session.is_fetch = True
    if data and form:
        raise ArgumentError("invalid_arguments", "-d and -F cannot be used together.", "Give each field with -F.")
    screen, body = session.screen, _body(data or [], MAX_BODY_BYTES // 2**20)
    switches = {"dry_run": dry_run, "unchecked": unchecked, "idempotency_key": idempotency_key, "wait_seconds": wait}
    call = describe(url, method, header, body, files=forms.parse(form or []), purpose=purpose, **switches)
    prints_headers = include and not screen.as_json
    with ExitStack() as stack:
        file = None if output is None or output == files.STANDARD_STREAM else stack.enter_context(NewFile(output))
        screen.warn(*session.settings.warnings)
        try:
            if dry_run or file or screen.as_json:
                result = _fetch_whole(session, call, file, prints_headers=prints_headers)
            else:
                result = _fetch_live(session, call, prints_headers=prints_headers)
        except X402TrustError as error:
            if isinstance(error, PaymentRequiredError) and error.quote and (dry_run or error.reason == "invalid_input"):
                screen.tell(declared(error.input))
            if prints_headers and error.response:
                _print_head(session, error.response)
            if session.sandbox:
                raise for_the_sandbox(error, "In a terminal, this command asks you.") from None
            raise
    if not result.quote:
        screen.tell(fetching.fetched(result, kept=not session.sandbox))
        if result.status_code >= 400:
            raise typer.Exit(Exit.SERVICE)


def _fetch_whole(session: Session, call: Fetch, file: NewFile | None, *, prints_headers: bool) -> FetchResult:
    from x402_trust.client.shapes import fetch_json
    from x402_trust.records.fetch import text_of

    screen, lacks_cap = session.screen, session.settings.fetch_max_usd is None and not session.sandbox
    result = _dry_run_without_a_cap(session, call, file) if call.dry_run and lacks_cap else _buy(session, call, file)
    screen.warn(*result.warnings)
    if result.quote:
        screen.json(fetch_json(result)) if screen.as_json else screen.show(fetching.dry_run(result))
        return result
    if prints_headers:
        _print_head(session, result)
    if screen.as_json:
        text = text_of(result.content, result.headers.get("content-type"))
        goods = {"bodyBase64": base64.b64encode(result.content).decode()} if text is None else {"body": text}
        screen.json(fetch_json(result) | ({} if file else goods))
    elif not file:
        _print_whole(session, result)
    return result


def _fetch_live(session: Session, call: Fetch, *, prints_headers: bool) -> FetchResult:
    with ExitStack() as stack:
        with _asking_and_waiting(session, call) as call:
            answer = stack.enter_context(session.internal.buy_as_a_stream(call))
        session.screen.warn(*(at_first := answer.result.warnings))
        if prints_headers:
            _print_head(session, answer.result)
        _print_live(session, answer)
    session.screen.warn(*(warning for warning in answer.result.warnings if warning not in at_first))
    return answer.result


def _buy(session: Session, call: Fetch, file: NewFile | None) -> FetchResult:
    with _asking_and_waiting(session, call) as call:
        return session.run(lambda client: client.buy(call, file))


@contextmanager
def _asking_and_waiting(session: Session, call: Fetch) -> Iterator[Fetch]:
    """Yield the call, changed so that it asks the person at the terminal, and says why it takes long."""
    screen, next_note = session.screen, 0
    waiting = DelayedNote(screen, 3, _STILL_WAITING)

    def ask(approval: Approval) -> Choice | None:
        with waiting.paused():
            return screen.choose(approval.question)

    def progress(waited: int, most: int) -> None:
        nonlocal next_note
        waiting.cancel()
        if waited >= next_note:
            next_note = waited + _PROGRESS_SECONDS
            screen.note(f"The seller is working on the job. Waited {waited} of at most {most} s.")

    call = replace(call, progress=progress)
    with waiting:
        yield replace(call, approver=ask, asked_by="terminal") if screen.interactive else call


def _dry_run_without_a_cap(session: Session, call: Fetch, file: NewFile | None) -> FetchResult:
    """Let sellers try their own endpoint without any settings. The missing cap is listed as one more obstacle."""
    from x402_trust import Obstacle
    from x402_trust.payment.policy import obstacles_in

    off = Obstacle(reason="fetch_off", message="A real purchase needs a cap, and none is set.", hint=SET_A_FETCH_CAP)
    session.settings = replace(session.settings, fetch_max_usd=_NO_CAP_USD)
    try:
        result = _buy(session, call, file)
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


def _print_head(session: Session, reply: FetchResult) -> None:
    from x402_trust.sellers.headers import worth_showing

    head = fetching.head(reply.status_code, reply.headers.get("content-type"), worth_showing(reply.headers))
    session.screen.write("\n".join(head) + "\n\n")


def _print_live(session: Session, answer: Stream) -> None:
    """Write the exact bytes to a pipe. For a terminal, remove the control characters, which it would act on."""
    from x402_trust.records.fetch import text_of

    if not session.screen.stdout.isatty():
        for piece in answer.iter_bytes():
            session.screen.write(piece)
    elif not answer.result.content and text_of(b" ", answer.headers.get("content-type")) is not None:
        _print_as_text(session, answer)
    elif sum(map(len, answer.iter_bytes())) == len(answer.result.content):
        _print_whole(session, answer.result)
    else:
        _not_shown(session, answer.result)


def _print_as_text(session: Session, answer: Stream) -> None:
    """Show each piece at once, because a model may send a long paragraph word by word."""
    from x402_trust.base.content_type import text_decoder

    decoder, ends_a_line = text_decoder(answer.headers.get("content-type")), True
    try:
        for piece in chain(answer.iter_bytes(), [b""]):
            if text := "\n".join(map(plain, decoder.decode(piece, final=not piece).split("\n"))):
                session.screen.write(text)
                ends_a_line = text.endswith("\n")
    finally:
        if not ends_a_line:
            session.screen.write("\n")


def _print_whole(session: Session, result: FetchResult) -> None:
    from x402_trust.records.fetch import text_of

    if not session.screen.stdout.isatty():
        session.screen.write(result.content)
    elif (text := text_of(result.content, result.headers.get("content-type"))) is not None:
        session.screen.write("".join(f"{plain(line)}\n" for line in text.splitlines()))
    else:
        _not_shown(session, result)


def _not_shown(session: Session, result: FetchResult) -> None:
    from x402_trust.store.retention import UNTIL_READ_TO_ITS_END

    if saved_id := result.saved_id:
        session.do(lambda core: core.service.saved.mark(saved_id, UNTIL_READ_TO_ITS_END))
    how = f"`x402-trust saved {result.saved_id} --export FILE` writes it" if result.saved_id else "Use -o FILE"
    session.screen.note(f"The answer is not text, so it is not shown. {how}.", "")
