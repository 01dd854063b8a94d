"""Reaching PostgreSQL: the URL's parameters, poolers, and failovers."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

from tests.support.postgres import Database, Postgres
from tests.support.relay import Relay
from tests.support.stage import SHOP, failure, url, wait_for
from x402_trust import PaymentRequiredError
from x402_trust.store.copying import open_database

pytestmark = pytest.mark.postgres


def health(served):
    return served.get("/healthz").status_code


def score(served, n):
    """The reason for which a purchase was refused, or None."""
    return served.call("owner", "x402_trust_score", resource=url(n)).get("reason")


def test_a_server_finds_the_primary_again_and_is_unhealthy_while_there_is_none(stage, postgres, server):
    stage.client().trust_score(resource=url(0))
    with Postgres(primary=postgres) as standby:
        both = stage.database.url.replace(f":{postgres.port}/", f":{postgres.port},127.0.0.1:{standby.port}/")
        served = server("--stateless", database_url=both)
        assert health(served) == 200
        postgres.crash()
        try:
            assert (health(served), score(served, 1), health(served)) == (503, "ledger_unavailable", 503)
        finally:
            postgres.start()
        wait_for(lambda: health(served) == 200)
        assert score(served, 1) is None

        replica = Database(stage.database.url.replace(f":{postgres.port}/", f":{standby.port}/"))
        wait_for(lambda: len(replica.rows("answers")) == 2, 60)
        postgres.crash()
        try:
            standby.execute("SELECT pg_promote()")
            wait_for(lambda: health(served) == 200)
            assert (score(served, 2), len(replica.rows("payments")), stage.signed) == (None, 3, 15_000)
        finally:
            postgres.start()


def test_open_connections_to_a_server_that_becomes_read_only_are_given_up(stage, postgres, server, cli, tmp_path):
    served = server("--stateless")
    assert score(served, 1) is None
    postgres.execute("ALTER SYSTEM SET default_transaction_read_only = on")
    try:
        postgres.execute("SELECT pg_reload_conf()")
        wait_for(lambda: health(served) == 503)
        refusal = served.call("owner", "x402_trust_score", resource=url(2))
        assert (refusal["reason"], "is read-only" in refusal["detail"]) == ("ledger_unavailable", True)
        assert cli("state", "copy", "--to", tmp_path / "backup.db").code == 0
        assert cli("saved", database_url=f"{stage.database.url}?target_session_attrs=read-only").code == 0
    finally:
        postgres.execute("ALTER SYSTEM RESET default_transaction_read_only")
        postgres.execute("SELECT pg_reload_conf()")

    wait_for(lambda: health(served) == 200)
    assert (score(served, 2), stage.signed) == (None, 10_000)


def test_connect_timeout_in_the_url_is_honoured(stage, postgres):
    with Relay(stage.database, postgres.port) as relay:
        relay.connect_seconds = 2.5
        hasty, patient = (stage.client(database_url=relay.url + extra) for extra in ("", "&connect_timeout=20"))

        assert "too slow" in failure(PaymentRequiredError, hasty.trust_score, resource=url(1)).message
        assert patient.trust_score(resource=url(1)).charged


@pytest.mark.parametrize(
    ("query", "named"),
    [
        ("schema=pay", "`schema`"),
        ("sslmode=disable&pgbouncer=true", "`pgbouncer`"),
        ("sslmode", "`sslmode`"),
        ("connect_timeout=soon", "connect_timeout"),
        ("sslmode=maybe", "sslmode"),
    ],
)
def test_a_wrong_parameter_is_named(stage, postgres, query, named):
    client = stage.client(database_url=f"{stage.database.url}?{query}")

    refusal = failure(PaymentRequiredError, client.trust_score, resource=url(1))

    assert (refusal.reason, named in refusal.message) == ("ledger_unavailable", True)
    assert "password" not in refusal.hint and postgres.password not in str(refusal)


@pytest.mark.parametrize("form", ["x402:S/EC?RET=1@127.0.0.1:{port}/a", "x402@127.0.0.1:{port}/a?password=SEC&RET=1"])
def test_a_part_of_a_password_is_not_named_as_a_parameter(stage, postgres, form):
    client = stage.client(database_url=f"postgresql://{form.format(port=postgres.port)}")

    assert "RET" not in str(failure(PaymentRequiredError, client.trust_score, resource=url(1)))


def test_the_hint_for_choosing_a_schema_works(stage):
    stage.alter("CREATE SCHEMA pay")
    stage.client().saved()
    wrong = stage.client(database_url=f"{stage.database.url}?schema=pay")
    assert "options=-csearch_path%3DNAME" in failure(PaymentRequiredError, wrong.trust_score, resource=url(1)).hint

    stage.client(database_url=f"{stage.database.url}?options=-csearch_path%3Dpay").trust_score(resource=url(1))

    assert (len(stage.rows("pay.payments")), stage.rows("public.payments")) == (1, [])


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_purchases_through_pgbouncer_all_work_and_keep_the_cap(stage, shop, postgres, cli, tmp_path, mode):
    def buy(n):
        try:
            return buyers[n % 2].fetch(f"{SHOP}?n={n}").charged
        except PaymentRequiredError as refusal:
            return refusal.reason

    with postgres.pooler(stage.database, mode) as pooled, ThreadPoolExecutor(6) as pool:
        buyers = [stage.buyer(database_url=pooled, max_daily_usd="0.305") for _ in range(2)]
        outcomes = list(pool.map(buy, range(36)))

        assert (outcomes.count(True), outcomes.count("daily_cap"), stage.signed) == (30, 6, 305_000)
        assert cli("state", "copy", "--to", tmp_path / "backup.db", database_url=pooled).code == 0
        assert Database(pooled).execute("SHOW enable_seqscan") == [{"enable_seqscan": "on"}]


def test_the_statement_timeout_holds_through_pgbouncer(stage, postgres):
    with postgres.pooler(stage.database, "transaction") as pooled:
        client = stage.client(database_url=pooled)
        client.saved()
        stage.alter("ALTER TABLE payments ADD COLUMN timeout TEXT DEFAULT current_setting('statement_timeout')")

        client.trust_score(resource=url(1))

    assert stage.rows()[0]["timeout"] == "3s"


@pytest.mark.parametrize("text", ["eip155:8453", "https://a.example.com/?q=100%25", "it's :name", "a NOT INDEXED b"])
def test_text_in_a_query_is_not_taken_for_a_parameter(stage, text):
    """No query of ours holds such a text yet, so this one goes to the store directly."""
    literal = text.replace("'", "''")
    with closing(open_database(stage.database.url)) as database, database.transaction("read") as db:
        named = db.execute(f"SELECT '{literal}', :n::integer % 4", {"n": 7}).fetchone()
        numbered = db.execute(f"SELECT '{literal}', ? + 2 -- really?", (1,)).fetchone()

    assert tuple(named) == tuple(numbered) == (text, 3)
