"""What the Dockerfile and the compose file ask of the server, tried without a container."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.host import payload
from tests.support.needs import ROOT
from tests.support.stage import url
from x402_trust import Settings
from x402_trust.base.variables import VARIABLES
from x402_trust.server.launch import DEFAULT_PORT

DOCKERFILE = (ROOT / "Dockerfile").read_text()
HEALTH_CHECK, COMMAND = map(json.loads, re.findall(r"(?m)^ *CMD (.*)", DOCKERFILE))
SERVER, DATABASE = map(yaml.safe_load((ROOT / "compose.yaml").read_text())["services"].get, ("server", "database"))
REQUIRED = re.compile(r"\$\{(\w+):\?[^}]+\}")
TOKEN = "a-token-for-tests"


def environment(stage):
    """The server's variables, as compose would fill them in."""
    shell = {
        "X402_PRIVATE_KEY": stage.private_key,
        "X402_TRUST_HTTP_TOKEN": TOKEN,
        "X402_MAX_DAILY_USD": "0.005",
        "POSTGRES_PASSWORD": httpx.URL(stage.database.url).password if stage.database else "unused",
    }
    given = {name: value for name, value in SERVER["environment"].items() if value is not None}
    return {name: REQUIRED.sub(lambda match: shell[match[1]], value) for name, value in given.items()}


def test_the_variables_are_settings_and_leave_a_daily_cap(stage):
    settings = Settings.from_env(environment(stage))
    address = httpx.URL(settings.database_url)

    assert SERVER["environment"].keys() - VARIABLES.values() == {"PGPASSWORD"}
    assert (settings.problems, settings.warnings) == ((), ())
    assert (settings._limits.total, settings._limits.calls, settings._limits.daily) == (None, None, 5_000)
    assert (address.host, address.username, address.path[1:]) == (
        "database",
        DATABASE["environment"]["POSTGRES_USER"],
        DATABASE["environment"]["POSTGRES_DB"],
    )


def test_the_secrets_and_the_daily_cap_have_no_default():
    values = [
        SERVER["environment"][name] for name in ("X402_PRIVATE_KEY", "X402_TRUST_HTTP_TOKEN", "X402_MAX_DAILY_USD")
    ]

    assert all(map(REQUIRED.fullmatch, [*values, DATABASE["environment"]["POSTGRES_PASSWORD"]]))
    assert SERVER["environment"]["PGPASSWORD"] == DATABASE["environment"]["POSTGRES_PASSWORD"]


def test_only_the_servers_port_is_published_and_only_on_loopback():
    assert SERVER["ports"] == [f"127.0.0.1:{DEFAULT_PORT}:{DEFAULT_PORT}"]
    assert "ports" not in DATABASE


@pytest.mark.slow
def test_the_command_serves_pays_within_the_cap_and_stops(stage):
    # The last --host wins, so that this test listens on loopback only.
    command = [Path(sys.executable).with_name(COMMAND[0]), *COMMAND[1:], "--host", "127.0.0.1", "--port", "0"]
    # Under `make test-postgres` there is a database, whose password must get there as the compose file sends it.
    database = stage.database and re.sub(r":\w+@", "@", stage.database.url)
    env = os.environ | stage.env(private_key=None) | environment(stage) | {"X402_TRUST_DATABASE_URL": database or ""}
    headers = {"Accept": "application/json, text/event-stream", "Authorization": f"Bearer {TOKEN}"}

    def score(resource):
        call = {"name": "x402_trust_score", "arguments": {"resource": resource}}
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": call}
        reply = httpx.post(address, json=message, headers=headers, timeout=60, trust_env=False)
        return payload(json.loads(re.search(r"(?m)^data: (.+)", reply.text)[1])["result"])

    def check_health():
        script = HEALTH_CHECK[2].replace(str(DEFAULT_PORT), str(httpx.URL(address).port))
        return subprocess.run([sys.executable, HEALTH_CHECK[1], script], capture_output=True).returncode

    assert str(DEFAULT_PORT) in HEALTH_CHECK[2]
    with subprocess.Popen(command, env=env, stderr=subprocess.PIPE, text=True) as server:
        try:
            address = re.search(r"http://\S+/mcp", server.stderr.readline())[0]
            assert check_health() == 0
            assert score(url(1))["paid"] is True
            assert score(url(2))["reason"] == "daily_cap"
            server.terminate()
            assert server.wait(60) == 0
        finally:
            server.kill()
    assert check_health() == 1
    assert [row["state"] for row in stage.rows()] == ["settled"]


def test_the_build_context_is_enough_for_the_package_and_its_extra(tmp_path):
    rules = [line for line in (ROOT / ".dockerignore").read_text().splitlines() if not line.startswith("#")]
    for name in [rule[1:] for rule in rules if rule.startswith("!")]:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, tmp_path / name)
    *_, constraints, requirement = shlex.split(re.search(r"pip install .*\"", DOCKERFILE)[0])

    subprocess.run([sys.executable, "-m", "hatchling", "build", "--target", "wheel"], cwd=tmp_path, check=True)

    with zipfile.ZipFile(next(tmp_path.glob("dist/*.whl"))) as wheel:
        metadata = wheel.read(next(name for name in wheel.namelist() if name.endswith("/METADATA"))).decode()
        assert {"x402_trust/store/migrations/postgres/2.sql", "x402_trust_api/operations.py"} <= set(wheel.namelist())
    assert rules[0] == "*"
    assert (tmp_path / constraints).is_file()
    assert all(f"Provides-Extra: {extra}\n" in metadata for extra in requirement.strip(".[]").split(","))


def test_a_stop_leaves_time_for_the_slowest_seller_to_answer():
    seconds = SERVER["stop_grace_period"].removesuffix("s")

    assert int(seconds) > 320
    assert f"--stop-timeout {seconds}" in DOCKERFILE
