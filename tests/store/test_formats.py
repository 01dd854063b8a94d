"""What users have stored opens whole in every later release."""

import json
import os
import sqlite3
import stat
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
from tests.support.stage import SHOP, Raw, failure, url
from tests.support.states import assert_whole, contents, dump, format_of_file, kill_migration, version
from x402_trust import SettingsError

pytestmark = pytest.mark.state_file

WALLET = SimpleNamespace(address="0x523c055a3beb0918A91C1BAb3202592FfB85550e", sign_typed_data=None)
KEYS = {"keys": [{"keyId": "sandbox-throwaway", "publicKey": "Py785mNA1nk1RuGCs2zgbyHrcbdY6K2qrLq3hwjzwK0"}]}
WATCH_ID = "w_622bfc893310"
WALLET_2 = SimpleNamespace(address="0xe5B470Ae44449A910FB271980Ffb57952d01FfAf", sign_typed_data=None)
KEYS_2 = {"keys": [{"keyId": "sandbox-throwaway", "publicKey": "W9bznkd0W9m4nCbsuJLvJjR0fbsoOLBq0CgAhvWakDU"}]}


def write_format(stage, number):
    stage.state_dir.mkdir()
    with closing(sqlite3.connect(stage.state_file)) as db:
        db.executescript(Path(__file__).with_name(f"format_{number}.sql").read_text("utf-8"))
    return contents(stage)


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    return released(tmp_path_factory.mktemp("release"))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "statement"),
    [
        *((1, words) for words in ("ADD COLUMN idempotency_key", "user_version = 2", "user_version = 3")),
        *((2, words) for words in ("journal_mode = OFF", "ALTER TABLE", "COMMIT")),
    ],
)
def test_a_migration_that_is_killed_part_way_leaves_the_old_format_whole(stage, number, statement):
    before = write_format(stage, number)

    kill_migration(stage, statement)

    assert (version(stage), contents(stage)) == (number, before)
    stage.client().saved()
    assert_whole(stage, before)
    assert dump(stage.state_dir / f"x402-trust.format-{number}.sqlite3") == before
    assert not list(stage.state_dir.glob("*.partial*"))


@pytest.mark.parametrize("number", [1, 2])
def test_a_migration_first_keeps_a_private_copy_beside_the_file(stage, number):
    before = write_format(stage, number)

    stage.client().saved()

    kept = stage.state_dir / f"x402-trust.format-{number}.sqlite3"
    assert (dump(kept), format_of_file(kept), stat.S_IMODE(kept.stat().st_mode)) == (before, number, 0o600)
    assert_whole(stage, before)


def test_a_file_is_not_migrated_if_its_copy_cannot_be_kept(stage, client):
    before = write_format(stage, 2)
    (stage.state_dir / "x402-trust.format-2.sqlite3").mkdir()

    assert failure(SettingsError, client.saved).reason == "ledger_unavailable"
    assert (version(stage), contents(stage)) == (2, before)


@pytest.mark.parametrize("number", [1, 2])
def test_an_old_backup_stays_as_it_is_when_it_is_copied_or_named_as_a_target(stage, cli, tmp_path, number):
    before = write_format(stage, number)
    content, new, used = stage.state_file.read_bytes(), tmp_path / "new.db", tmp_path / "used"
    stage.client(state_dir=used).saved()

    codes = [cli("state", "copy", "--to", target).code for target in (new, used)]
    refused = cli("state", "copy", "--from", used, "--to", stage.state_file)

    assert (codes, refused.code, "not empty" in refused.err) == ([0, 0], 2, True)
    assert (list(stage.state_dir.iterdir()), stage.state_file.read_bytes()) == ([stage.state_file], content)
    assert (format_of_file(new), dump(new)) == (number, before)
    stage.client().saved()
    assert dump(used / stage.state_file.name) == contents(stage)


@pytest.mark.slow
def test_several_processes_migrate_one_file_at_once(stage):
    before = write_format(stage, 1)
    script = "import sys; from x402_trust import Client; c = Client(); print(flush=True); sys.stdin.read(); c.saved()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    processes = [
        subprocess.Popen([sys.executable, "-c", script], env=os.environ | stage.env(), **pipes) for _ in range(4)
    ]
    for step in (lambda p: p.stdout.readline(), lambda p: p.stdin.close()):
        for process in processes:
            step(process)

    assert [process.wait(60) for process in processes] == [0] * 4
    assert_whole(stage, before)


@pytest.mark.slow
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
    write_format(stage, 1)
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


def test_format_2(stage, cli, clock):
    write_format(stage, 2)
    for table in ("payments", "answers", "scored_urls", "watches"):
        stage.alter(f"UPDATE {table} SET api_base = ? WHERE api_base = 'http://127.0.0.1:1'", stage.url)
    clock.jump(stage.rows()[-1]["created_at"] / 1000 - time.time())
    stage.keys_file.write_text(json.dumps(KEYS_2))
    stage.on_rpc = lambda *_: Raw(503)
    client = stage.client(WALLET_2)

    spend = client.spend()

    assert (spend.spent_24h_usd, [payment.subject for payment in spend.unknown]) == (Decimal("0.235"), [SHOP])
    assert client.score_many(resources=[SHOP]).rows[0].cached
    assert [watch.endpoint for watch in client.watch_list()] == [url(1)]
    assert all(client.saved(id=line.id).raw for line in client.saved())
    assert "ann" in cli("agents", "list").out and "doubtful.example.com" in cli("approvals", private_key=None).out
