"""Upgrading from the real release of format 2, in a file or in PostgreSQL, while that release may still be running."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from decimal import Decimal

import psycopg
import pytest

from tests.support.host import Host
from tests.support.needs import released
from tests.support.relay import Relay
from tests.support.served import Served
from tests.support.stage import SHOP, failure, url, wait_for
from tests.support.states import (
    DENIED,
    DOUBTFUL,
    FROZEN_KEY,
    assert_whole,
    contents,
    dump,
    kill_migration,
    version,
    write_every_kind_of_record,
)
from x402_trust import Owner, PaymentRequiredError, SettingsError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

# Reserves a payment, and signs it when its input ends. On PostgreSQL the old release commits a signature without
# checking the format if it has checked within a second. That second is stretched here, so that it is certain to apply.
SLOW_TO_SIGN = f"""
import os, sys
from eth_account import Account
from x402_trust import Client, X402TrustError

if "X402_TRUST_DATABASE_URL" in os.environ:
    from x402_trust.store import postgres
    postgres._KNOWN_SECONDS = 3600

class Signer:
    account = Account.from_key(os.environ.pop("X402_PRIVATE_KEY"))
    address = account.address

    def sign_typed_data(self, *, full_message):
        print("reserved", flush=True)
        sys.stdin.read()
        return bytes(self.account.sign_typed_data(full_message=full_message).signature)

client = Client(signer=Signer())
for resource in ({url(1)!r}, {url(2)!r}):
    try:
        client.trust_score(resource=resource)
    except X402TrustError as error:
        print(error.reason)
"""


@pytest.fixture(scope="module")
def old_release(tmp_path_factory):
    return released(tmp_path_factory.mktemp("release"), 2)


@pytest.fixture
def before(stage, old_release):
    return write_every_kind_of_record(stage, old_release)


def assert_everything_still_applies(stage, before, **place):
    ann, owner = (stage.buyer(fetch_ask_usd=0, agent=agent, **place) for agent in ("ann", None))
    assert owner.spend().spent_24h_usd == Decimal("0.235")
    for agent in ("ann", None):
        with Owner(stage.settings(agent=agent, **place)) as books:
            [shop] = books.sellers()
        assert (shop.spent_usd, shop.delivered, shop.failed, shop.latency_ms) == (Decimal("0.02"), 1, 1, None)
        assert shop.last_price_usd == shop.prices[-1][1] == Decimal("0.01")
    assert ann.fetch(f"{SHOP}?lost=1").payment.id == max(row["id"] for row in before["payments"])
    assert ann.watch_events(watch_id=ann.watch_list()[0].watch_id).data.events
    assert failure(PaymentRequiredError, owner.fetch, url=DENIED).reason == "gate_denied"
    assert ann.fetch(SHOP).charged
    assert failure(PaymentRequiredError, ann.trust_score, resource=url(2)).reason == "agent_cap"
    assert owner.trust_score(resource=DOUBTFUL).cached and owner.trust_score(resource=url(2)).charged
    assert failure(PaymentRequiredError, owner.trust_score, resource=url(3)).reason == "daily_cap"
    frozen = stage.client(private_key=FROZEN_KEY, **place)
    assert failure(PaymentRequiredError, frozen.trust_score, resource=url(3)).reason == "frozen"
    assert stage.signed == 250_000


@contextmanager
def holding_up_migrations(database):
    """Until the block ends, a migration waits after its first change."""
    database.execute(
        "CREATE FUNCTION hold() RETURNS event_trigger LANGUAGE plpgsql"
        " AS $$ BEGIN PERFORM pg_advisory_xact_lock(1); END $$;"
        "CREATE EVENT TRIGGER hold ON ddl_command_end EXECUTE FUNCTION hold()"
    )
    with psycopg.connect(database.url) as holder:
        holder.execute("SELECT pg_advisory_xact_lock(1)")
        yield


def waiting_for_a_lock(database, seconds=0):
    return database.execute(
        "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'"
        f" AND now() - query_start >= interval '{seconds} seconds'"
    )


def test_three_servers_that_start_at_once_migrate_it_whole(stage, before, tmp_path):
    with ExitStack() as stack, ThreadPoolExecutor() as pool:
        env = stage.env(http_token="owner")
        servers = [stack.enter_context(Served(env, tmp_path / f"{n}.log", "--stateless")) for n in range(3)]
        statuses = list(pool.map(lambda served: served.get("/healthz").status_code, servers))

    assert statuses == [200] * 3
    assert_whole(stage, before)
    assert_everything_still_applies(stage, before)


@pytest.mark.state_file
def test_a_file_whose_migration_is_killed_is_whole_for_both_releases(stage, before, spawn, old_release):
    for words in ("journal_mode = OFF", "ALTER TABLE", "COMMIT"):
        kill_migration(stage, words)
        assert (version(stage), contents(stage)) == (2, before)

    assert spawn("saved", env=old_release).wait(60) == 0
    stage.client().saved()
    assert_whole(stage, before)
    assert dump(stage.state_dir / "x402-trust.format-2.sqlite3") == before
    assert_everything_still_applies(stage, before)


@pytest.mark.postgres
def test_a_database_whose_migration_is_killed_is_whole_for_both_releases(stage, postgres, before, spawn, old_release):
    with holding_up_migrations(stage.database), spawn("saved") as command:
        wait_for(lambda: waiting_for_a_lock(stage.database))
        command.kill()
    for words in (b"UPDATE x402_format", b"COMMIT\0"):
        assert (version(stage), contents(stage)) == (2, before)
        with Relay(stage.database, postgres.port) as relay:
            relay.stall_at = words
            with spawn("saved", env={"X402_TRUST_DATABASE_URL": relay.url}) as command:
                wait_for(lambda: relay.stall_at is None)
                command.kill()

    assert (version(stage), contents(stage)) == (2, before)
    assert spawn("saved", env=old_release).wait(60) == 0
    stage.client().saved()
    assert_whole(stage, before)
    assert_everything_still_applies(stage, before)


@pytest.mark.postgres
def test_no_timeout_ends_a_long_migration_or_the_wait_of_other_servers(stage, before):
    with ThreadPoolExecutor() as pool, holding_up_migrations(stage.database):
        calls = [pool.submit(stage.client().saved) for _ in range(3)]
        wait_for(lambda: len(waiting_for_a_lock(stage.database, seconds=6)) == 3)

    assert all(call.result() for call in calls)
    assert_whole(stage, before)


@pytest.mark.postgres
def test_a_migration_gives_way_to_a_reader_and_never_deadlocks_with_it(stage, before, client):
    with ThreadPoolExecutor() as pool, psycopg.connect(stage.database.url) as reader:
        reader.execute("SELECT * FROM approvals")
        call = pool.submit(client.saved)
        wait_for(lambda: waiting_for_a_lock(stage.database))
        reader.execute("SELECT * FROM payments")
        assert "cannot be migrated" in call.exception(60).message
        assert (version(stage), contents(stage)) == (2, before)

    def saved():
        try:
            return client.saved()
        except SettingsError:
            return None

    assert wait_for(saved)
    assert_whole(stage, before)


def test_a_server_of_the_old_release_signs_nothing_after_the_migration(stage, old_release):
    with Host(stage.env(fetch_max_usd="0.05") | old_release) as old:
        assert old.call("x402_fetch", url=SHOP)["paid"]
        assert stage.client().spend().spent_24h_usd == Decimal("0.015")

        refusals = [old.call("x402_fetch", url=SHOP), old.call("x402_trust_score", resource=url(2))]

    assert ([refusal["reason"] for refusal in refusals], stage.signed) == (["ledger_unavailable"] * 2, 15_000)


@pytest.mark.parametrize("control", ["freeze", "cap"])
def test_a_payment_that_the_old_release_is_signing_passes_no_freeze_or_cap(stage, cli, client, old_release, control):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        [sys.executable, "-c", SLOW_TO_SIGN], env=os.environ | stage.env() | old_release, **pipes
    ) as old:
        assert old.stdout.readline() == "reserved\n"
        assert cli(*(["freeze"] if control == "freeze" else ["budget", "--daily-usd", "0.005"])).code == 0
        refusal = failure(PaymentRequiredError, client.trust_score, resource=url(3))
        reasons = old.communicate(timeout=60)[0].split()

    assert (refusal.reason, reasons[-1]) == ("frozen" if control == "freeze" else "daily_cap", "ledger_unavailable")
    # On PostgreSQL the reserved payment goes through, and the cap has counted it.
    assert stage.signed == (5000 if control == "cap" and stage.database else 0)


def test_a_backup_by_the_new_release_leaves_the_old_one_paying(stage, before, cli, old_release, tmp_path):
    backup = tmp_path / "backup"
    with Host(stage.env() | old_release) as old:
        old.call("x402_saved")

        assert cli("state", "copy", "--to", f"{backup}/").code == 0

        assert (version(stage), contents(stage), dump(backup / stage.state_file.name)) == (2, before, before)
        assert "reason" not in old.call("x402_trust_score", resource=url(2))
    with Host(stage.env(state_dir=backup, database_url=None) | old_release) as restored:
        assert "reason" not in restored.call("x402_trust_score", resource=url(3))
    assert stage.signed == 245_000


@pytest.mark.postgres
def test_a_copy_of_the_old_format_into_postgres_is_migrated_on_its_way(stage, before, cli, postgres):
    with postgres.database() as other:
        assert cli("state", "copy", "--to", other.url).code == 0

        assert (version(stage), contents(stage)) == (2, before)
        assert_everything_still_applies(stage, before, database_url=other.url)
