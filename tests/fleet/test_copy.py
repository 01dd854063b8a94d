"""`state copy`: the backup, and the way between a file and PostgreSQL."""

import stat
from decimal import Decimal

import pytest

from tests.support.stage import DROP, SHOP, failure, once, url, when_paid
from tests.support.states import TABLES, dump
from x402_trust import PaymentRequiredError, PaymentUnknownError

SETTINGS = {"max_usd": "0.20", "agent": "ann"}
RECORDS = (
    *("payments", "answers", "answer_bodies", "answer_verifications", "scored_urls", "watches"),
    *("decisions", "reports", "approvals", "freezes", "budgets", "agents"),
)


@pytest.fixture
def lost(stage, shop, cli, add_agent):
    """A state with every kind of record, and a payment that is still open."""
    add_agent("ann")
    cli("budget", "--daily-usd", "0.24")
    cli("freeze", private_key="11" * 32)
    buyer = stage.buyer(approve=lambda _: "always", fetch_ask_usd=0, **SETTINGS)
    buyer.fetch(SHOP)
    buyer.watch_create(endpoint=url(1))
    stage.on_seller = when_paid(once(lambda *_: DROP))
    return failure(PaymentUnknownError, buyer.fetch, url=SHOP).payment


def assert_goes_on(stage, lost, **place):
    buyer = stage.buyer(**SETTINGS, **place)
    assert buyer.fetch(SHOP).payment.id == lost.id
    assert buyer.watch_events(watch_id=buyer.watch_list()[0].watch_id).data.events
    assert (buyer.fetch(SHOP).payment.id, buyer.spend().spent_24h_usd) == (lost.id + 1, Decimal("0.235"))
    assert failure(PaymentRequiredError, buyer.fetch, url=SHOP).reason == "daily_cap"


def test_a_backup_is_private_and_whole_and_can_be_restored(stage, cli, lost, tmp_path):
    run = cli("state", "copy", "--to", tmp_path / "backup.db", "--json")

    counts = {table: len(stage.rows(table)) for table in dump(tmp_path / "backup.db")}
    assert run.json["rows"] == counts and all(counts[table] for table in RECORDS)
    assert stat.S_IMODE((tmp_path / "backup.db").stat().st_mode) == 0o600
    assert cli("state", "copy", "--from", tmp_path / "backup.db", "--to", f"{tmp_path}/new/").code == 0
    assert_goes_on(stage, lost, state_dir=tmp_path / "new", database_url=None)


def test_a_target_that_is_not_empty_is_refused_and_left_alone(stage, cli, lost, tmp_path):
    cli("state", "copy", "--to", tmp_path / "backup.db")
    (tmp_path / "notes.txt").write_text("mine")
    before = dump(tmp_path / "backup.db")

    targets = (
        tmp_path / "backup.db",
        stage.database.url if stage.database else stage.state_file,
        tmp_path / "notes.txt",
    )

    assert [cli("state", "copy", "--to", target).code for target in targets] == [2, 2, 3]
    assert (dump(tmp_path / "backup.db"), (tmp_path / "notes.txt").read_text()) == (before, "mine")
    assert cli("state", "copy", "--from", tmp_path / "none.db", "--to", tmp_path / "other.db").code == 2


@pytest.mark.postgres
def test_everything_goes_from_a_file_to_postgres_and_back(stage, cli, lost, postgres, tmp_path):
    cli("state", "copy", "--to", tmp_path / "a.db")
    with postgres.database() as other:
        there = cli("state", "copy", "--from", tmp_path / "a.db", "--to", other.url)
        back = cli("state", "copy", "--to", tmp_path / "b.db", database_url=other.url)

        assert (there.code, back.code, postgres.password in there.out + there.err) == (0, 0, False)
        assert dump(tmp_path / "a.db") == dump(tmp_path / "b.db")
        assert_goes_on(stage, lost, database_url=other.url)


def test_a_source_without_a_state_is_refused_and_gets_none(stage, cli, tmp_path):
    run = cli("state", "copy", "--to", tmp_path / "backup.db")

    assert (run.code, "no state" in run.err, (tmp_path / "backup.db").exists()) == (2, True, False)
    assert not (stage.database.execute(TABLES) if stage.database else stage.state_dir.exists())


def test_a_damaged_source_is_named_and_the_target_stays_empty(stage, cli, client, tmp_path):
    client.trust_score(resource=url(1))
    cli("state", "copy", "--to", source := tmp_path / "source.db")
    source.write_bytes(source.read_bytes().replace(b"x402_trust_score", b"x402_trust_scor\xff"))

    run = cli("state", "copy", "--from", source, "--to", tmp_path / "target.db", "--json")

    assert f"{source} is damaged" in run.out + run.err
    assert not dump(tmp_path / "target.db")["payments"]
