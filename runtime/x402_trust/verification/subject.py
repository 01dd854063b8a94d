"""Checks that an answer is about what we asked. A valid signature proves only who wrote the answer."""

from collections.abc import Mapping
from typing import Any

from x402_trust.base import urls
from x402_trust.base.text import plain
from x402_trust.errors import VerificationError
from x402_trust_api.operations import OPERATIONS, SCHEMA_TYPES, Operation

_HINT = "Do not rely on it: a genuine answer to another question was put in its place."
_HISTORY = "x402_endpoint_history"
_DEFAULT_DAYS = 30


def check_subject(operation: Operation, question: Mapping[str, Any], document: dict[str, Any]) -> list[str]:
    """Raise if the answer is of another type or about something else. Returns warnings about what is unconfirmed."""
    _check_type(operation, document)
    warnings = _check_echo(operation, question, document)
    return warnings + _check_window(question, document) if operation.name == _HISTORY else warnings


def _check_echo(operation: Operation, question: Mapping[str, Any], document: dict[str, Any]) -> list[str]:
    subject = operation.subject
    if subject is None or subject.argument not in question:
        return []
    asked, echoed = question[subject.argument], document.get(subject.field)
    if isinstance(asked, list):
        return _check_rows(asked, echoed)
    if echoed is None:
        if subject.required:
            raise VerificationError(
                "wrong_subject", f"The answer does not say which {subject.field} it is about.", _HINT
            )
        return [f"The answer does not say which {subject.field} it is about."] if operation.signed else []
    is_url = any(p.attribute == subject.argument and p.kind == "resource" for p in operation.parameters)
    same = endpoint_of if is_url else _words
    if same(echoed) != same(asked):
        what = "endpoint" if is_url else subject.field
        raise VerificationError("wrong_subject", f"The answer is about another {what} than the one asked for.", _HINT)
    return []


def _check_window(question: Mapping[str, Any], document: dict[str, Any]) -> list[str]:
    """A history for another number of days gets only a warning, as it is about this endpoint and was paid for."""
    asked, covered = question.get("days") or _DEFAULT_DAYS, document.get("windowDays", document.get("days"))
    if isinstance(covered, int | float) and covered != asked:
        return [f"The history covers a window of {covered:g} day{'s' * (covered != 1)}, not the {asked} asked for."]
    return []


def endpoint_of(resource: object) -> str | None:
    try:
        return urls.endpoint(resource) if isinstance(resource, str) else None
    except ValueError:
        return None


def _check_type(operation: Operation, document: dict[str, Any]) -> None:
    found = document.get("schemaType")
    if operation.schema_type is not None:
        fits = found == operation.schema_type
    elif operation.signed:
        # The service has not published the name of this answer's type. So we check that the name does not belong to
        # another operation, and that the answer has the field which is typical of this one.
        elsewhere = any(found == name for name in SCHEMA_TYPES if not _could_be(operation, name))
        fits = not elsewhere and (operation.marker is None or operation.marker in document)
    else:
        fits = not any(found == other.schema_type for other in OPERATIONS.values() if other.schema_type)
    if not fits:
        raise VerificationError(
            "wrong_type",
            f"The answer is of another type ({plain(str(found), 40)!r}) than {operation.name} gives.",
            _HINT,
        )


def _could_be(operation: Operation, schema_type: str) -> bool:
    """Whether a newly published type could be this operation's. The service names each type after its route."""
    taken = any(other.schema_type == schema_type for other in OPERATIONS.values())
    return not taken and any(schema_type in route.path for route in operation.routes)


def _check_rows(asked: list[str], rows: object) -> list[str]:
    if not isinstance(rows, list):
        raise VerificationError("wrong_subject", "The answer has no rows.", _HINT)
    wanted = set(map(endpoint_of, asked))
    answered = {endpoint_of(row.get("resource")) for row in rows if isinstance(row, dict)} - {None}
    if not answered <= wanted:
        raise VerificationError(
            "wrong_subject", "The answer has rows about other endpoints than those asked for.", _HINT
        )
    if not answered:
        raise VerificationError("wrong_subject", "No row of the answer says which endpoint it is about.", _HINT)
    unanswered = len(wanted - answered)
    return [f"The answer has no row for {unanswered} of the endpoints asked for."] if unanswered else []


def _words(text: object) -> list[str]:
    return str(text).casefold().split()
