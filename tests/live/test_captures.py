"""What is saved is enough for a bug report, and holds no secret."""

import json
import os
import signal
import subprocess
import sys

import pytest

from tests.live.command import INTERRUPTED
from tests.support.needs import ROOT
from tests.support.stage import Hold, Raw, b64
from x402_trust import verify
from x402_trust.sandbox.service import Response

pytestmark = pytest.mark.slow

EMAIL = "jane.doe+x402@mail.example.org"


def watch_secret(stage):
    return stage.rows("watches")[0]["secret"]


def test_a_capture_has_the_exchange_and_its_answer_still_verifies(live, stage):
    run = live.run("0.005")

    paid = run.capture("*x402_trust_score.json")
    assert (paid["status"], paid["request"]["headers"]) == (200, {"PAYMENT-SIGNATURE": "***"})
    assert paid["headers"]["payment-response"]["success"] is True
    assert verify(run.capture("*x402_trust_score.body.json"), keys=stage.key_document).verified
    assert run.directory.stat().st_mode & 0o077 == 0


def test_no_secret_is_printed_or_saved_wherever_the_service_repeats_it(live, stage, monkeypatch, tmp_path):
    (key_file := tmp_path / "wallet.key").write_text(f"0x{stage.private_key}\n")
    key_file.chmod(0o600)
    monkeypatch.delenv("X402_PRIVATE_KEY")
    monkeypatch.setenv("X402_PRIVATE_KEY_FILE", str(key_file))
    rpc_url = stage.url.replace("//", "//user:rpc-password@") + "/rpc"
    monkeypatch.setenv("X402_BASE_RPC_URL", rpc_url)

    def echo_payment(seen, serve):
        if not seen.payment:
            return serve()
        said = f"Bad signature {seen.payment['payload']['signature']}"
        body = {"error": said, "got": seen.headers["payment-signature"], "decoded": seen.payment}
        return Response(400, body, {"PAYMENT-RESPONSE": b64(body), "X-Echo": b64(seen.payment | {"again": 1})})

    def echo_secret(seen, _):
        return Response(403, {"error": f"{seen.headers['authorization']} is wrong"}, {"Set-Cookie": "id=visitor-77"})

    live.answers = {
        "stats": lambda answer: answer.update({"note": f"{rpc_url} {stage.private_key.upper()}", EMAIL: 1}),
        "x402-trust": lambda answer: answer.update(providerContact=EMAIL, recommendation=f"mailto:{EMAIL}"),
        "watch": lambda answer: answer.update(
            poll_url=f"https://service.example.com/{answer['secret']}?key=in-a-query",
            next_steps=[f"Keep {answer['secret']}"],
            signing_key="unknown-field-1234",
            renew_url="https://service.example.com/unknown-field-1234",
        ),
    }
    live.replies = {"/v1/similar": echo_payment, "/events": echo_secret}
    live.site.pages["/schemas"] = f'<a href="mailto:{EMAIL.replace("@", "%40")}">{EMAIL}</a>'

    run = live.run("0.275")

    signatures = [payment["payload"]["signature"][2:42] for payment in stage.payments]
    headers = [b64(payment | {"again": 1})[100:160] for payment in stage.payments]
    headers += [seen.headers["payment-signature"][100:160] for seen in stage.seen if seen.payment]
    secrets = [stage.private_key, "rpc-password", watch_secret(stage), "in-a-query", "unknown-field-1234", "visitor-77"]
    everything = run.everything.lower()
    assert [each for each in [*secrets, "jane.doe", *signatures, *headers] if each.lower() in everything] == []
    assert run.capture("*x402_watch_create.body.json")["signing_key"] == "***"
    assert "/signing_key: unknown field, of type string" in run.at("POST /v1/watch-endpoint-30d")


@pytest.mark.parametrize(
    ("garble", "difference"),
    [
        (lambda text: text[:-1], "not_json"),
        (lambda text: text.replace('"secret"', '"key"'), "/secret: missing field, which other tools need"),
    ],
)
def test_a_watchs_secret_stays_out_when_its_answer_is_not_as_expected(live, garble, difference):
    secrets = []

    def garbled(seen, serve):
        response = serve()
        secrets.append(response.body.get("secret"))
        return Raw(200, garble(json.dumps(response.body)).encode(), response.headers) if seen.payment else response

    live.replies["-30d"] = garbled

    run = live.run("0.275")

    assert difference in "".join(run.at("POST /v1/watch-endpoint-30d"))
    assert secrets[-1] not in run.everything


def test_the_services_words_cannot_steer_the_terminal(live):
    live.answers["stats"] = lambda answer: answer.update({"a\x1b[2J\nDifferences: 0.": 1})

    run = live.run()

    assert "\x1b" not in run.printed
    assert "\nDifferences: 0." not in run.printed


def test_an_interrupted_run_finishes_its_payment_and_saves_its_captures(live, stage):
    hold = stage.on_paid = Hold()
    command = [sys.executable, "-m", "tests.live", "--budget", "2", "--output", str(live.output)]
    with subprocess.Popen(command, cwd=ROOT, env=os.environ, stdout=subprocess.DEVNULL) as process:
        assert hold.arrived.wait(60)
        process.send_signal(signal.SIGINT)
        with pytest.raises(subprocess.TimeoutExpired):
            process.wait(0.5)
        hold.release()

    assert process.returncode == INTERRUPTED
    assert [row["state"] for row in stage.rows()] == ["settled"]
    assert list(live.output.glob("*/*x402_trust_score.body.json"))
