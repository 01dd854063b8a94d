"""How a command ends badly: what happened, what became of the money, what to do, and an exit code."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

import typer

from x402_trust.cli.exits import Exit, exit_for
from x402_trust.cli.screen import Screen, without_keys
from x402_trust.cli.views import money
from x402_trust.errors import ArgumentError, PaymentRequiredError, X402TrustError

_WHAT_WAS_PAID = "`x402-trust spend` shows whether anything was paid, and `x402-trust saved` has any answer that was."


@contextmanager
def reported(screen: Screen) -> Iterator[None]:
    try:
        yield
    except typer.Exit:
        raise
    except KeyboardInterrupt:
        screen.note(f"Interrupted. {_WHAT_WAS_PAID}")
        raise typer.Exit(Exit.INTERRUPTED) from None
    except X402TrustError as error:
        _fail(screen, error)
    except OSError as error:
        message = f"Reading or writing failed ({error.strerror})."
        _fail(screen, X402TrustError("io_error", message, _WHAT_WAS_PAID), with_json=False)
    except Exception as error:
        # An unforeseen error's own text could hold anything, so only its type and place are told.
        place = traceback.extract_tb(error.__traceback__)[-1]
        message = f"x402-trust failed unexpectedly ({type(error).__name__} in {place.name}, line {place.lineno})."
        _fail(screen, X402TrustError("internal_error", message, f"Please report it. {_WHAT_WAS_PAID}"))


def _fail(screen: Screen, error: X402TrustError, *, with_json: bool = True) -> NoReturn:
    if isinstance(error, ArgumentError):
        error.message = without_keys(error.message)
    refused = isinstance(error, PaymentRequiredError)
    screen.note(f"{'Not paid' if refused else 'Error'}: {error.message}", "bold red")
    if isinstance(error, PaymentRequiredError) and error.quote:
        screen.note(money.quote(error.quote), "")
    if error.payment:
        screen.note(money.payment(error.payment), "")
    if error.saved_id is not None:
        screen.note(f"The answer was kept as saved answer {error.saved_id}.", "")
    screen.note(error.hint, "")
    if screen.as_json and with_json:
        screen.json(screen.marked(error.to_json()))
    raise typer.Exit(exit_for(error)) from None
