"""Who changed which control. A row is written in the transaction of its change, and is never edited or deleted."""

import getpass
import json
import socket
from collections.abc import Mapping
from contextlib import suppress

from x402_trust.base.text import valid_unicode
from x402_trust.records.owner import AuditEntry
from x402_trust.store.database import Transaction

State = Mapping[str, object] | None


def who(agent: str | None) -> str:
    """The user and the machine that this process runs as, and the agent for which it acts."""
    user = "a user without a name"
    with suppress(KeyError, OSError):
        user = getpass.getuser()
    return valid_unicode(f"{user}@{socket.gethostname()}{f' as the agent {agent}' if agent else ''}")


def record(db: Transaction, by: str, action: str, subject: str, before: State, after: State) -> None:
    """`before` and `after` describe the control as JSON, and are None where it does not exist."""
    if before != after:
        states = {"before_json": json.dumps(before), "after_json": json.dumps(after)}
        db.insert("audit", {"created_at": db.now_ms, "actor": by, "action": action, "subject": subject, **states})


def listing(db: Transaction, offset: int, limit: int) -> list[AuditEntry]:
    """Newest first."""
    return [
        AuditEntry(
            id=row["id"],
            at=row["created_at"],
            by=row["actor"],
            action=row["action"],
            subject=row["subject"],
            before=json.loads(row["before_json"]),
            after=json.loads(row["after_json"]),
        )
        for row in db.execute("SELECT * FROM audit ORDER BY id DESC LIMIT ? OFFSET ?", (limit, offset))
    ]
