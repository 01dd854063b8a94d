"""A large answer is stored in pieces, and comes back whole or not at all."""

import random
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.relay import Relay
from tests.support.stage import SHOP, failure, wait_for
from x402_trust import VerificationError

GOODS = random.Random(1).randbytes(3 * 2**20 + 1)


@pytest.fixture
def saved_id(stage, shop):
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    return stage.buyer().fetch(SHOP, idempotency_key="once").saved_id


def test_it_comes_back_whole_also_from_a_copy(stage, saved_id, cli, tmp_path):
    assert cli("state", "copy", "--to", f"{tmp_path}/copy/").code == 0
    of_the_copy = stage.client(state_dir=str(tmp_path / "copy"), database_url=None)

    assert stage.buyer().fetch(SHOP, idempotency_key="once").content == of_the_copy.saved(id=saved_id).content == GOODS
    assert max(len(row["content"]) for row in stage.rows("body_pieces")) <= 2**20


@pytest.mark.parametrize(
    "damage", ["DELETE FROM body_pieces WHERE number = 2", "UPDATE body_pieces SET number = 9 WHERE number = 3"]
)
def test_one_that_lacks_a_piece_is_not_served(stage, saved_id, damage):
    stage.alter(damage)

    assert failure(VerificationError, stage.client().saved, id=saved_id).reason == "saved_answer_changed"


def test_its_pieces_expire_with_it(stage, saved_id, clock):
    clock.jump(31 * 86_400)

    stage.client().trust_score(resource=SHOP)

    assert stage.rows("body_pieces") == []


def test_pieces_that_a_crash_left_behind_expire_too(stage, shop, client, clock):
    shop.answer = lambda _: httpx.Response(200, content=GOODS)
    stage.buyer().fetch(SHOP)
    stage.alter("UPDATE answers SET complete = 0, unread = 1 WHERE body_id IS NOT NULL")
    assert stage.rows("body_pieces")
    clock.jump(31 * 86_400)

    client.trust_score(resource=SHOP)

    assert stage.rows("body_pieces") == []


@pytest.mark.postgres
def test_one_that_sqlite_keeps_in_a_file_comes_back_whole_from_a_copy_in_postgresql(stage, shop, cli):
    shop.answer = lambda _: httpx.Response(200, content=GOODS * 2)
    saved_id = stage.buyer(database_url=None).fetch(SHOP).saved_id

    assert cli("state", "copy", "--from", stage.state_file, "--to", stage.database.url).code == 0

    assert stage.client().saved(id=saved_id).content == GOODS * 2


@pytest.mark.postgres
def test_an_identical_call_waits_for_as_long_as_saving_takes(stage, shop, postgres):
    shop.answer = lambda _: httpx.Response(200, content=GOODS * 4)
    with Relay(stage.database, postgres.port) as relay, ThreadPoolExecutor() as pool:
        relay.bytes_per_second = 2_000_000
        first = pool.submit(stage.buyer(database_url=relay.url).fetch, SHOP)
        wait_for(lambda: stage.sales)
        second = stage.buyer().fetch(SHOP)

        assert (first.result().content == second.content == GOODS * 4, len(stage.sales)) == (True, 1)


@pytest.mark.parametrize("column", ["question", "payment"])
def test_a_damaged_answer_that_no_caller_had_is_refused_once_and_can_then_be_bought_again(stage, shop, column):
    with stage.buyer() as buyer:
        buyer.fetch(SHOP)
    stage.alter("UPDATE payments SET closed = 0, attended_at = 1 WHERE host IS NOT NULL")
    stage.alter(f"UPDATE answers SET {column} = '{{' WHERE tool = 'x402_fetch'")
    buyer = stage.buyer()

    assert (failure(VerificationError, buyer.fetch, url=SHOP).reason, len(stage.sales)) == ("saved_answer_changed", 1)
    assert buyer.fetch(SHOP).charged
