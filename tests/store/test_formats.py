"""What users have stored opens whole in every later release."""

import json
import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from decimal import Decimal
from pathlib import Path
from types import SimpleNamespace

import pytest

from tests.support.host import Host
from tests.support.needs import released
from tests.support.stage import Raw, url

pytestmark = pytest.mark.state_file

WALLET = SimpleNamespace(address="0x523c055a3beb0918A91C1BAb3202592FfB85550e", sign_typed_data=None)
KEYS = {"keys": [{"keyId": "sandbox-throwaway", "publicKey": "Py785mNA1nk1RuGCs2zgbyHrcbdY6K2qrLq3hwjzwK0"}]}
WATCH_ID = "w_622bfc893310"
# Opens the state, and dies as the migration reaches the statement that holds the given words.
DYING = """
import os, sqlite3, sys
from x402_trust import Client

def connect(*arguments, real=sqlite3.connect, **options):
    db = real(*arguments, **options)
    db.set_trace_callback(lambda statement: sys.argv[1] in statement and os._exit(9))
    return db

sqlite3.connect = connect
Client().saved()
"""


def write_format_1(stage):
    stage.state_dir.mkdir()
    with closing(sqlite3.connect(stage.state_file)) as db:
        db.executescript(Path(__file__).with_name("format_1.sql").read_text("utf-8"))
        return {name: stage.rows(name) for (name,) in db.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}


def assert_whole(stage, before):
    for table, rows in before.items():
        assert [{name: new[name] for name in old} for old, new in zip(rows, stage.rows(table), strict=True)] == rows


def version(stage):
    return stage.rows("pragma_user_version")[0]["user_version"]


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    return released(tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize(
    "statement", ["ADD COLUMN idempotency_key", "CREATE TABLE approvals", "user_version = 2", "COMMIT"]
)
def test_a_migration_that_is_killed_part_way_leaves_format_1_whole(stage, statement):
    before = write_format_1(stage)

    assert subprocess.run([sys.executable, "-c", DYING, statement], env=os.environ | stage.env()).returncode == 9
    assert (version(stage), stage.rows()) == (1, before["payments"])
    stage.client().saved()
    assert version(stage) == 2
    assert_whole(stage, before)


def test_several_processes_migrate_one_file_at_once(stage):
    before = write_format_1(stage)
    script = "import sys; from x402_trust import Client; c = Client(); print(flush=True); sys.stdin.read(); c.saved()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen([sys.executable, "-c", script], env=os.environ | stage.env(), **pipes) for _ in range(4)
    ]
    for step in (lambda p: p.stdout.readline(), lambda p: p.stdin.close()):
        for process in processes:
            step(process)

    assert ([process.wait(60) for process in processes], version(stage)) == ([0] * 4, 2)
    assert_whole(stage, before)


def test_what_the_old_release_stored_counts_and_a_process_of_it_that_still_runs_signs_nothing(stage, old_release):
    with Host(stage.env(max_usd="0.20") | old_release) as old:
        old.call("x402_trust_score", resource=url(1))
        watch = old.call("x402_watch_create", endpoint=url(1))["result"]
        assert version(stage) == 1

        client = stage.client()
        assert (client.spend().spent_24h_usd, client.trust_score(resource=url(1)).cached) == (Decimal("0.205"), True)
        assert client.watch_events(watch_id=watch["watch_id"]).data.events
        refused = old.call("x402_trust_score", resource=url(2))

    assert (refused["reason"], "newer" in refused["detail"], stage.signed) == ("ledger_unavailable", True, 205_000)


def test_format_1(stage, clock):
    write_format_1(stage)
    for table in ("payments", "answers", "scored_urls", "watches"):
        stage.alter(f"UPDATE {table} SET api_base = ?", stage.url)
    clock.jump(stage.rows()[-1]["created_at"] / 1000 - time.time())
    stage.keys_file.write_text(json.dumps(KEYS))
    stage.on_rpc = lambda *_: Raw(503)
    client = stage.client(WALLET)

    spend = client.spend()
    client.watch_events(watch_id=WATCH_ID, new_only=True)

    assert (spend.spent_24h_usd, [payment.subject for payment in spend.unknown]) == (Decimal("0.21"), [url(2)])
    assert [client.saved(id=line.id).raw["schemaType"] for line in client.saved()] == ["watch", "x402-trust"]
    assert client.score_many(resources=[url(1)]).rows[0].cached
    assert [(watch.watch_id, watch.endpoint) for watch in client.watch_list()] == [(WATCH_ID, url(1))]
    assert [seen.target for seen in stage.requests] == [f"/v1/watch/{WATCH_ID}/events?since=2&watch_since=1"]
