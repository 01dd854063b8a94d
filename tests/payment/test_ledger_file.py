"""The state file is private, and one that cannot be used is left as it is while nothing is paid."""

import asyncio
import shutil
import sqlite3
import stat
import threading
from contextlib import closing

import pytest

from tests.support.stage import failure, url
from x402_trust import PaymentRequiredError, SettingsError
from x402_trust.owner import gauges
from x402_trust.store import sqlite


@pytest.mark.state_file
def test_the_files_are_private_and_never_hold_the_key(stage, client):
    client.trust_score(resource=url(1))
    files = list(stage.state_dir.iterdir())
    assert stage.state_file.with_name(stage.state_file.name + "-wal") in files
    assert {stat.S_IMODE(file.stat().st_mode) for file in files} == {0o600}
    assert stat.S_IMODE(stage.state_dir.stat().st_mode) == 0o700
    content = b"".join(file.read_bytes() for file in files)
    assert stage.private_key.encode() not in content and bytes.fromhex(stage.private_key) not in content


def newer(stage):
    stage.alter("PRAGMA user_version = 99")


def garbage(stage):
    stage.state_file.write_bytes(b"not a database" * 500)


def truncated(stage):
    stage.state_file.write_bytes(stage.state_file.read_bytes()[:10_000])


def cut_to_one_byte(stage):
    stage.state_file.write_bytes(b"S")


def without_its_last_byte(stage):
    stage.state_file.write_bytes(stage.state_file.read_bytes()[:-1])


def emptied_beside_its_log(stage):
    with closing(sqlite3.connect(stage.state_file)) as db:
        db.executescript("UPDATE payments SET closed = 0")
        log = stage.state_file.with_name(f"{stage.state_file.name}-wal")
        content = log.read_bytes()
    log.write_bytes(content)
    stage.state_file.write_bytes(b"")


def bad_byte_in_its_schema(stage):
    stage.state_file.write_bytes(stage.state_file.read_bytes().replace(b"TABLE payments", b"TABL\xff payments"))


def bad_byte_in_a_column_name(stage):
    stage.state_file.write_bytes(stage.state_file.read_bytes().replace(b"tx_hash ", b"tx_hasx "))


def overwritten_pages(stage):
    content = stage.state_file.read_bytes()
    stage.state_file.write_bytes(content[:4096] + b"\xff" * 8192 + content[12_288:])


def another_programs(stage):
    stage.state_file.unlink()
    with closing(sqlite3.connect(stage.state_file)) as db:
        db.executescript("CREATE TABLE notes (text); PRAGMA user_version = 1")


@pytest.mark.state_file
@pytest.mark.parametrize(
    "spoil",
    [
        *(newer, garbage, truncated, overwritten_pages, another_programs),
        *(
            cut_to_one_byte,
            without_its_last_byte,
            emptied_beside_its_log,
            bad_byte_in_its_schema,
            bad_byte_in_a_column_name,
        ),
    ],
)
def test_a_newer_or_damaged_file_is_refused_and_left_untouched(stage, spoil):
    with stage.client() as client:
        client.trust_score(resource=url(1))
    spoil(stage)
    content = stage.state_file.read_bytes()
    with stage.client() as client:
        refusal = failure(PaymentRequiredError, client.trust_score, resource=url(2))
        assert client.ecosystem_stats().verification.verified
    assert (refusal.reason, len(stage.payments)) == ("ledger_unavailable", 1)
    assert ("newer" if spoil is newer else "damaged") in refusal.message and "X402_TRUST_STATE_DIR" in refusal.hint
    assert stage.state_file.read_bytes() == content


@pytest.mark.state_file
@pytest.mark.parametrize(("table", "column"), [("payments", "subject"), ("answers", "question"), ("watches", "secret")])
def test_a_bad_byte_in_a_text_is_a_typed_error_that_does_not_quote_it(stage, table, column):
    client = stage.client(max_usd="0.20")
    watch = client.watch_create(endpoint=url(1))
    [text] = [row[column] for row in stage.rows(table)]
    stage.alter(f"UPDATE {table} SET {column} = CAST(? AS TEXT)", text.encode() + b"\xff")
    read = {
        "payments": client.spend,
        "answers": lambda: client.saved(id=watch.saved_id),
        "watches": lambda: client.watch_events(watch_id=watch.data.watch_id),
    }

    refusal = failure(SettingsError, read[table])

    assert (refusal.reason, "damaged" in refusal.message, text in str(refusal)) == ("ledger_unavailable", True, False)


@pytest.mark.state_file
def test_an_empty_file_is_new_as_another_process_may_have_just_made_it(stage, client):
    stage.state_dir.mkdir()
    stage.state_file.touch()

    assert client.trust_score(resource=url(1)).charged


@pytest.mark.state_file
def test_a_state_directory_that_cannot_be_made_pays_nothing(stage):
    client = stage.client(state_dir=stage.keys_file / "below-a-file")
    assert failure(PaymentRequiredError, client.trust_score, resource=url(1)).reason == "ledger_unavailable"
    assert stage.payments == []
    assert client.ecosystem_stats().verification.verified


@pytest.mark.state_file
def test_an_answer_that_cannot_be_saved_is_still_handed_over(stage, client):
    stage.on_paid = lambda seen, serve: (newer(stage), serve())[1]
    result = client.trust_score(resource=url(1))
    assert (result.data.resource, result.saved_id, result.payment.state) == (url(1), None, "settled")
    assert "could not be saved" in result.warnings[0]


@pytest.mark.state_file
def test_free_calls_make_no_file(stage, client):
    client.trust_leaderboard()
    assert not stage.state_dir.exists()


@pytest.mark.state_file
def test_deleting_the_file_does_not_reset_a_running_process_s_caps(stage):
    client = stage.client(max_total_usd="0.005")
    client.trust_score(resource=url(1))
    shutil.rmtree(stage.state_dir)

    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(2))

    assert (refusal.reason, "Restart" in refusal.hint, stage.signed) == ("ledger_unavailable", True, 5000)


def test_a_garbled_record_is_a_typed_error(stage, client):
    client.trust_score(resource=url(1))
    stage.alter("UPDATE answers SET payment = '{'")

    assert "damaged" in failure(SettingsError, client.saved).message
    assert "damaged" in failure(SettingsError, client.saved, id=1).message


@pytest.mark.state_file
@pytest.mark.parametrize("lock", ["BEGIN IMMEDIATE", "PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE"])
def test_a_locked_file_says_to_wait_and_works_once_it_is_free(stage, monkeypatch, lock):
    connect = sqlite3.connect
    monkeypatch.setattr(sqlite3, "connect", lambda *where, **how: connect(*where, **how | {"timeout": 0.1}))
    with stage.client() as client:
        client.trust_score(resource=url(1))
    client = stage.client()

    with closing(connect(stage.state_file)) as other:
        other.executescript(lock)
        refusal = failure(PaymentRequiredError, client.trust_score, resource=url(2))

    assert (refusal.reason, "locked" in refusal.message, stage.signed) == ("ledger_unavailable", True, 5000)
    assert refusal.hint.startswith("Wait") and "X402_TRUST_STATE_DIR" not in refusal.hint
    assert client.trust_score(resource=url(2)).charged


@pytest.mark.state_file
def test_commits_ask_macos_to_flush_the_drives_cache(client, monkeypatch):
    connect, opened = sqlite3.connect, []
    monkeypatch.setattr(sqlite3, "connect", lambda *where, **how: opened.append(connect(*where, **how)) or opened[-1])

    client.trust_score(resource=url(1))

    assert opened[-1].execute("PRAGMA fullfsync").fetchone()[0] == 1


@pytest.mark.state_file
def test_a_health_check_passes_while_the_file_is_busy_and_fails_once_it_is_gone(stage, monkeypatch):
    async def work(core):
        is_busy, may_go_on = threading.Event(), threading.Event()
        await gauges.check_ledger(core)
        writing = asyncio.create_task(core.database.write(lambda _: (is_busy.set(), may_go_on.wait(60))))
        await asyncio.to_thread(is_busy.wait)
        await gauges.check_ledger(core)
        assert not writing.done()
        may_go_on.set()
        await writing

        stage.state_file.unlink()
        monkeypatch.setattr(gauges, "_PATIENCE_SECONDS", 60)
        with pytest.raises(SettingsError, match="deleted or replaced"):
            await gauges.check_ledger(core)

    monkeypatch.setattr(sqlite, "_WORKING_SECONDS", 60)
    stage.client()._client._engine.block(work)
