"""Reporting a failed command: what happened, what became of the money, what to do next, and the exit code."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from x402_trust.base.text import keys_in, without
from x402_trust.cli.exits import Exit, exit_for
from x402_trust.cli.names import OPTIONS
from x402_trust.cli.screen import Screen
from x402_trust.cli.session import Session
from x402_trust.cli.views import money, obstacles
from x402_trust.errors import ArgumentError, PaymentRequiredError, X402TrustError, with_facts

_WHAT_WAS_PAID = "`x402-trust spend` shows whether anything was paid, and `x402-trust saved` has any answer that was."


@contextmanager
def reported(session: Session) -> Iterator[None]:
    screen, handover = session.screen, session.handover
    try:
        yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        screen.note(f"Interrupted. {_WHAT_WAS_PAID}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    except X402TrustError as error:
        _fail(session, error)
    except OSError as error:
        message = f"Reading or writing failed ({error.strerror})."
        _fail(
            session, X402TrustError("io_error", message, _WHAT_WAS_PAID, payment=handover.keep_open()), with_json=False
        )
    except Exception as error:
        # The text of an unexpected error could hold a secret, so only its type and its place in the code are shown.
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"x402-trust failed unexpectedly ({type(error).__name__} in {place.name}, line {place.lineno})."
        hint = f"Please report it. {_WHAT_WAS_PAID}"
        _fail(session, X402TrustError("internal_error", message, hint, payment=handover.keep_open()))


def _fail(session: Session, error: X402TrustError, *, with_json: bool = True) -> NoReturn:
    screen = session.screen
    if isinstance(error, ArgumentError):
        keys = keys_in(error.message)
        error = with_facts(error, message=without(error.message, keys), _faults=without(dict(error._faults), keys))
    screen.warn(*error.warnings)
    refused = isinstance(error, PaymentRequiredError)
    screen.note(f"{'Not paid' if refused else 'Error'}: {_message(error)}", "bold red")
    if isinstance(error, PaymentRequiredError) and error.quote:
        screen.note(money.quote(error.quote), "")
    if error.payment:
        screen.note(money.payment(error.payment), "")
    if error.payment and error.payment.delivered is False:
        screen.note(f"The answer was {money.not_delivered(error.payment.http_status)}.", "")
    if error.saved_id is not None:
        screen.note(f"The answer was kept as saved answer {error.saved_id}.", "")
    _advise(screen, error, fetching=session.is_fetch)
    if screen.as_json and with_json:
        from x402_trust.client.shapes import fetch_error_json

        screen.json(screen.marked(fetch_error_json(error) if session.is_fetch else error.to_json()))
    raise typer.Exit(exit_for(error)) from None


def _message(error: X402TrustError) -> str:
    if not (isinstance(error, ArgumentError) and error._faults):
        return error.message
    faults = (OPTIONS.get(name, name) + what for name, what in error._faults.items())
    return f"Invalid arguments: {'; '.join(faults)}."


def _advise(screen: Screen, error: X402TrustError, *, fetching: bool) -> None:
    """Print the error's hint, and then any obstacles that its message has not already named."""
    found = error.obstacles if isinstance(error, PaymentRequiredError) else ()
    # When several caps refuse a payment, the hint joins the hints of them all. Each is reworded for the command line in
    # place, so that none is lost.
    hint = error.hint if found else obstacles.advice(error, fetching=fetching)
    for obstacle in found:
        hint = hint.replace(obstacle.hint, obstacles.advice(obstacle, fetching=fetching))
    screen.note(hint, "")
    if others := [obstacle for obstacle in found if obstacle.message not in error.message]:
        screen.tell(obstacles.listed("Also in the way:", others, fetching=fetching))
