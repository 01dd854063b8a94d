"""The code of docs/recipes.md, exactly as it is printed, with the real frameworks and a scripted model."""

import json
import os
import re
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path
from typing import NamedTuple

import pytest

from tests.interop.programs import installed
from tests.support.needs import ROOT
from tests.support.stage import GOODS, SHOP
from x402_trust import Owner

pytestmark = pytest.mark.interop

FRAMEWORKS = ["pydantic-ai", "LangGraph", "OpenAI Agents"]
PAGE = (ROOT / "docs/recipes.md").read_text("utf-8")
CODE = dict(re.findall(r"^## ([^\n]+)\n.*?```python\n(.*?)```", PAGE, re.DOTALL | re.MULTILINE))
OUR_CODE = os.pathsep.join(str(ROOT / name) for name in ("runtime", "generated"))
NO_TELEMETRY = {"OPENAI_AGENTS_DISABLE_TRACING": "1", "LANGSMITH_TRACING": "false", "OTEL_SDK_DISABLED": "true"}
DOUBTFUL = "https://doubtful.example.com/item"
ALSO_DOUBTFUL = "https://unsure.example.com/item"
DELIVERED = json.dumps(GOODS, separators=(",", ":"))


class Run(NamedTuple):
    # What the person saw, and the result of each purchase as the model read it.
    screen: str
    results: list[str]

    @property
    def questions(self):
        return self.screen.count("Approve? [y/N]")


def python():
    return installed("bin/python", ROOT / ".tools/frameworks")


@pytest.fixture(params=FRAMEWORKS)
def agent(request, stage, internet, tmp_path):
    """Runs a recipe. Each turn is a list of URLs that the model buys at once, and the person types the `answers`."""
    (tmp_path / "asking.py").write_text(CODE["Asking the person"], "utf-8")
    (tmp_path / "recipe.py").write_text(CODE[request.param], "utf-8")
    driver = shutil.copy(Path(__file__).with_name("scripted_agent.py"), tmp_path)
    for url in (DOUBTFUL, ALSO_DOUBTFUL):
        stage.seller(url, verdict="caution")

    def run(*turns, answers=""):
        env = {name: os.environ[name] for name in ("ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE")}
        env |= stage.env(fetch_max_usd="0.20") | NO_TELEMETRY | {"HOME": str(tmp_path), "PYTHONPATH": OUR_CODE}
        command = [python(), driver, request.param, "errand", json.dumps(turns)]
        typed = "".join(f"{answer}\n" for answer in answers)
        done = subprocess.run(command, env=env, cwd=tmp_path, input=typed, capture_output=True, text=True, timeout=120)
        assert done.returncode == 0, done.stderr
        assert all(host.endswith(".example.com:443") for host in internet.asked)
        screen, _, answer = done.stdout.rstrip().rpartition("\n")
        return Run(screen, json.loads(answer))

    return run


def sold(stage):
    return sorted(sale.resource for sale in stage.sales)


def test_the_page_has_no_code_that_is_not_run():
    assert (list(CODE), PAGE.count("```python")) == (["Asking the person", *FRAMEWORKS], len(CODE))


def test_an_approved_purchase_is_bought_once_and_so_is_one_made_beside_it(agent, stage, shop):
    run = agent([SHOP, DOUBTFUL], answers="y")

    assert (run.questions, run.results) == (1, [DELIVERED] * 2)
    assert f"Pay $0.01 in USDC on Base?\nEndpoint: GET {DOUBTFUL}" in run.screen
    assert (sold(stage), stage.signed) == ([DOUBTFUL, SHOP], 2 * 10_000 + 2 * 5_000)


def test_a_rejected_purchase_is_not_paid(agent, stage):
    run = agent([DOUBTFUL], answers="n")

    assert run.questions == 1 and re.search("denied|refused|not approved", run.results[0])
    assert not any(seen.payment for seen in stage.at_sellers)
    assert [approval["status"] for approval in stage.rows("approvals")] == ["rejected"]


def test_two_questions_at_once_each_get_their_own_answer(agent, stage):
    run = agent([DOUBTFUL, ALSO_DOUBTFUL], answers="ny")

    _, approved = re.findall(r"Endpoint: GET (\S+)", run.screen)
    assert (sold(stage), run.results.count(DELIVERED)) == ([approved], 1)


def test_an_approval_does_not_cover_the_same_purchase_again(agent, stage):
    run = agent([DOUBTFUL], [DOUBTFUL], answers="yn")

    assert (run.questions, sold(stage)) == (2, [DOUBTFUL])


def test_the_jobs_budget_binds_and_outlasts_the_program(agent, stage):
    dear = stage.seller("https://dear.example.com/item", price=100_000).endpoint.resource

    # A third purchase would fit into $0.30, were it not for the report.
    first, again = agent([dear], [dear], [dear]), agent([dear])

    assert first.results[:2] == [DELIVERED] * 2
    for refusal in (first.results[2], *again.results):
        assert "The job errand has spent $0.205 of its budget of $0.30" in refusal
    with Owner(stage.settings()) as owner:
        assert [(job.name, job.spent_usd) for job in owner.jobs()] == [("errand", Decimal("0.205"))]
    assert stage.signed == 205_000


def test_the_recipes_pass_strict_type_checking(tmp_path):
    names = ["asking", *(f"recipe_{number}" for number in range(len(FRAMEWORKS)))]
    for name, code in zip(names, CODE.values(), strict=True):
        (tmp_path / f"{name}.py").write_text(code, "utf-8")

    command = [
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "--python-executable",
        python(),
        ".",
    ]
    env = os.environ | {"MYPYPATH": OUR_CODE, "PYTHONPATH": ""}
    checked = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True)

    assert f"no issues found in {len(CODE)} source files" in checked.stdout, checked.stdout + checked.stderr
