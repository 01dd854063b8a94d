"""The audit, and `Owner`, through which a program does what the owner's commands do."""

import getpass

import pytest

from tests.support.stage import SHOP, failure
from x402_trust import ArgumentError, Owner, PaymentRequiredError, X402TrustError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("shop")]

DOUBTFUL = "https://rain.example.com/forecast"
PAYEE = "0x" + "11" * 20


@pytest.fixture
def owner(stage):
    with Owner(stage.settings(), name="the billing service") as owner:
        yield owner


def question(buyer):
    return failure(PaymentRequiredError, buyer.fetch, url=DOUBTFUL).approval.id


def test_each_change_of_a_control_is_recorded_with_who_made_it(stage, cli):
    cli("budget", "--daily-usd", "1")
    cli("budget", "--daily-usd", "2")
    token = cli("agents", "add", "ann", "--daily-usd", "1").out.strip()
    cli("agents", "set", "ann", "--allow", "example.com")
    new_token = cli("agents", "rotate", "ann").out.strip()
    cli("agents", "remove", "ann")
    cli("freeze")
    cli("unfreeze")
    cli("approve", asked := question(stage.buyer()), "--always", "--yes")
    cli("reject", asked)
    cli("allow", DOUBTFUL, "--pay-to", PAYEE, "--up-to-usd", "0.01")
    for budget in ("0.30", "0.20"):
        with stage.buyer().job("survey", max_usd=budget):
            pass

    run = cli("audit", "--json")

    changes = run.json["changes"][::-1]
    assert [change["action"] for change in changes] == [
        *("budget_changed", "budget_changed", "agent_added", "agent_changed", "agent_token_rotated", "agent_removed"),
        *("frozen", "unfrozen", "approved", "rejected", "allowed", "job_opened", "job_lowered"),
    ]
    assert (changes[1]["before"]["dailyUsd"], changes[1]["after"]["dailyUsd"]) == (1, 2)
    assert all(change["by"].startswith(f"{getpass.getuser()}@") for change in changes)
    assert token not in run.out and new_token not in run.out
    assert "daily: from $1.00 to $2.00" in cli("audit").words


def test_a_command_that_changes_nothing_is_not_recorded(owner):
    for _ in range(2):
        owner.freeze()
        owner.set_budget(daily_usd=1)

    assert [(entry.action, entry.by) for entry in owner.audit()] == [
        ("budget_changed", "the billing service"),
        ("frozen", "the billing service"),
    ]


def test_a_change_that_cannot_be_recorded_is_not_made(stage, owner):
    owner.freeze()
    stage.alter("ALTER TABLE audit RENAME COLUMN actor TO other")

    for change in (owner.unfreeze, lambda: owner.set_budget(daily_usd=9), lambda: owner.add_agent("ann", daily_usd=9)):
        with pytest.raises(X402TrustError):
            change()

    assert [len(stage.rows(table)) for table in ("freezes", "budgets", "agents")] == [1, 0, 0]


def test_it_outlasts_pruning_and_is_copied_with_the_state(stage, cli, owner, clock, tmp_path):
    owner.set_budget(daily_usd=1)
    with stage.buyer().job("survey", max_usd="0.30") as job:
        job.fetch(SHOP)
    before = owner.audit()
    clock.jump(800 * 86_400)
    stage.buyer().fetch(SHOP)

    assert cli("state", "copy", "--to", f"{tmp_path}/copy/").code == 0

    with Owner(stage.settings(database_url=None, state_dir=tmp_path / "copy")) as copy:
        assert (copy.audit(), copy.jobs()) == (before, owner.jobs())
        copy.freeze()
        assert copy.audit(offset=1) == before


def test_a_program_passes_on_a_persons_answer(stage, owner):
    buyer = stage.buyer()
    owner.reject(question(buyer))
    assert failure(PaymentRequiredError, buyer.fetch, url=DOUBTFUL).reason == "approval_rejected"

    asked = question(buyer)
    assert [approval.id for approval in owner.approvals()] == [asked]
    assert owner.approve(asked).status == "once" and buyer.fetch(DOUBTFUL).charged

    owner.approve(question(buyer), always=True)
    assert all(buyer.fetch(DOUBTFUL).charged for _ in range(2))
    with pytest.raises(ArgumentError):
        owner.approve("unknown")


def test_a_program_freezes_and_allows(stage, owner):
    avoided = stage.seller("https://avoided.example.com/item", verdict="avoid").endpoint
    buyer = stage.buyer()
    payee = failure(PaymentRequiredError, buyer.fetch, url=avoided.resource).quote.accept["payTo"]
    owner.allow(avoided.resource, pay_to=payee, up_to_usd=0.01)

    owner.freeze()
    assert failure(PaymentRequiredError, buyer.fetch, url=avoided.resource).reason == "frozen"
    assert owner.unfreeze() and buyer.fetch(avoided.resource).charged
