"""Input below the limits on bytes that would be huge once parsed, in a process with 1.5 GB of address space."""

import json
import sys

import pytest

from tests.support.needs import upstream
from tests.support.stage import Raw, url
from x402_trust.cli.exits import Exit

resource = pytest.importorskip("resource")
pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")]

MB = 2**20


@pytest.fixture
def limited(spawn):
    def run(*arguments):
        # Each thread's malloc arena reserves address space, and their number depends on the machine's cores.
        process = spawn(*map(str, arguments), env={"MALLOC_ARENA_MAX": "2"})
        resource.prlimit(process.pid, resource.RLIMIT_AS, (1500 * MB, 1500 * MB))
        out, err = process.communicate(timeout=300)
        return process.returncode, (out + err).decode()

    return run


def array(item, count):
    return b'{"results":[' + (item + b",") * count + item + b"]}"


def blocks(text, count):
    return json.dumps({"content": [{"type": "text", "text": text.decode()}] * count}).encode()


FILES = {
    "short rows": ("bulk", lambda: b"a,b\n" * 2_400_000, "limit of 100,000 rows"),
    "60 MB of objects": ("verify", lambda: array(b"{}", 20 * MB), "limit of 32 MB"),
    "objects": ("verify", lambda: array(b"{}", 10 * MB), "more than 250,000 values"),
    "strings of brackets": ("verify", lambda: array(b'"["', 7 * MB), "more than 250,000 values"),
    "many MCP blocks": ("verify", lambda: blocks(array(b"{}", 120_000), 85), "more content than an answer"),
    "a string of bad bytes": ("verify", lambda: '{"a":"🙂'.encode() + b"\xff" * 31 * MB + b'"}', "no signature"),
}


@pytest.mark.parametrize(("command", "content", "cause"), FILES.values(), ids=FILES)
def test_a_file_is_refused_with_its_cause(limited, tmp_path, command, content, cause):
    (file := tmp_path / "input").write_bytes(content())
    code, said = limited(command, file)
    assert code in (Exit.ARGUMENTS, Exit.UNVERIFIED) and cause in said


def test_an_answer_of_empty_objects_is_refused(limited, stage):
    stage.on_request = lambda *_: Raw(200, array(b"{}", 10 * MB))
    code, said = limited("stats")
    assert code == Exit.UNVERIFIED and "more than 250,000 values" in said


def test_500_real_reports_are_bought_and_verified_in_an_mcp_result(limited, stage, tmp_path):
    samples = json.loads(upstream("responses/preview.json").read_bytes())["samples"]
    report = max((sample["report"] for sample in samples), key=lambda report: len(str(report)))
    rows = [report | {"resource": url(n), "found": True} for n in range(500)]
    stage.edit_answer = lambda answer: answer.update(results=rows)
    code, said = limited("bulk", *map(url, range(500)), "--max-usd", "0.50", "-o", tmp_path / "out.csv")
    assert code == 0 and "Every verdict is signed" in " ".join(said.split())

    answer = stage.client().saved(id=1).raw
    result = {"content": [{"type": "text", "text": json.dumps(answer, indent=2)}], "structuredContent": answer}
    (file := tmp_path / "result.json").write_text(json.dumps(result, indent=2), "utf-16")
    assert limited("verify", file)[0] == 0
