"""A large answer is stored in pieces, and comes back whole or not at all."""

import random

import httpx
import pytest

from tests.support.stage import SHOP, failure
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
