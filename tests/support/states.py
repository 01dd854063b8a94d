"""Writing a state with an older release, reading one as another program would, and killing a migration."""

import json
import os
import signal
import sqlite3
import subprocess
import sys
from contextlib import closing

from tests.support.stage import DROP, SHOP, url, when_paid

TABLES = "SELECT tablename FROM pg_tables WHERE schemaname = 'public' AND tablename != 'x402_format'"
DOUBTFUL = "https://doubtful.example.com/item"
DENIED = "https://denied.example.com/item"
FROZEN_KEY = "11" * 32
# A later format may keep these sums in another way. Tests check them by what the caps allow.
_TOTALS = ("run_totals", "minute_totals")

_WRITING = f"""
import os
from contextlib import suppress
from x402_trust import Client, PaymentRequiredError, PaymentUnknownError
from x402_trust.cli import main

def command(*arguments):
    with suppress(SystemExit):
        main(list(arguments))

command("agents", "add", "ann", "--daily-usd", "0.235")
command("budget", "--daily-usd", "0.25")
with Client() as owner:
    for refused in ({DOUBTFUL!r}, {DENIED!r}):
        with suppress(PaymentRequiredError):
            owner.fetch(refused)
os.environ |= {{"X402_AGENT": "ann", "X402_FETCH_ASK_USD": "0"}}
with Client(approve=lambda _: "always") as ann:
    ann.fetch({SHOP!r})
    ann.watch_create(endpoint={url(1)!r})
    with suppress(PaymentUnknownError):
        ann.fetch({SHOP + "?lost=1"!r})
del os.environ["X402_AGENT"]
os.environ["X402_PRIVATE_KEY"] = {FROZEN_KEY!r}
command("freeze")
"""
_DYING = """
import os, signal, sqlite3, sys
from x402_trust import Client

def connect(*arguments, real=sqlite3.connect, **options):
    db = real(*arguments, **options)
    db.set_trace_callback(lambda statement: sys.argv[1] in statement and os.kill(os.getpid(), signal.SIGKILL))
    return db

sqlite3.connect = connect
Client().saved()
"""


def write_every_kind_of_record(stage, release):
    """Has `release` spend $0.235 of a budget of $0.25, of which the agent ann spends $0.225 of $0.235.

    The last payment is still open, one approval is in force and one waits, and another wallet is frozen.
    """
    stage.seller(DOUBTFUL, verdict="caution")
    stage.seller(DENIED, verdict="avoid")
    stage.on_seller = when_paid(lambda seen, serve: DROP if "lost" in seen.target else serve())
    env = os.environ | stage.env(fetch_max_usd="0.05", max_usd="0.20") | release
    subprocess.run([sys.executable, "-c", _WRITING], env=env, check=True, stdout=subprocess.DEVNULL)
    stage.on_seller = None
    before = contents(stage)
    assert all(before.values()) and stage.signed == 235_000
    return before


def kill_migration(stage, words):
    """Opens the state file in a process that gets SIGKILL as it reaches the statement with these words."""
    process = subprocess.run([sys.executable, "-c", _DYING, words], env=os.environ | stage.env())
    assert process.returncode == -signal.SIGKILL


def dump(path):
    with closing(sqlite3.connect(path)) as db:
        db.row_factory = sqlite3.Row
        tables = db.execute("SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'")
        return {name: _sorted(db.execute(f"SELECT * FROM {name}")) for (name,) in tables.fetchall()}


def contents(stage):
    if not stage.database:
        return dump(stage.state_file)
    return {row["tablename"]: _sorted(stage.rows(row["tablename"])) for row in stage.database.execute(TABLES)}


def format_of_file(path):
    with closing(sqlite3.connect(path)) as db:
        return db.execute("PRAGMA user_version").fetchone()[0]


def version(stage):
    return stage.rows("x402_format")[0]["version"] if stage.database else format_of_file(stage.state_file)


def assert_whole(stage, before):
    """The state has been migrated, and every record still has every value that it had."""
    after = contents(stage)
    assert version(stage) > 2
    for table, rows in before.items():
        if rows and table not in _TOTALS:
            assert _sorted({name: _old_value(after, row, name) for name in rows[0]} for row in after[table]) == rows


def _old_value(tables, row, column):
    """Reads a column of an earlier format from the place that it has now."""
    if column == "chain_id":
        return int(row["network"].removeprefix("eip155:"))
    if column == "batch" and row["tool"] == "x402_trust_score" and row["header"]:
        return json.dumps([None, [row["subject"]]])
    if column == "batch":
        return next((each["batch"] for each in tables["batches"] if each["request_key"] == row["request_key"]), None)
    return row[column]


def _sorted(rows):
    return sorted(map(dict, rows), key=repr)
