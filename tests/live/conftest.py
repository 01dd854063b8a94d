"""The check's own tests run it on loopback: the sandbox's service, with a site's documents at the same address."""

import json
from dataclasses import dataclass
from pathlib import Path

import pytest

from tests.codegen.invented import pages_for
from tests.codegen.site import Site
from tests.live import trial
from tests.live.command import main
from tests.live.questions import MADE_UP
from tests.support.needs import ROOT
from tests.support.stage import Raw


@dataclass
class Run:
    code: int
    printed: str
    directory: Path

    def section(self, heading):
        report = (self.directory / "report.txt").read_text()
        return report.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]

    def at(self, place, heading="Differences"):
        """What the report says of one route under one heading."""
        lines, here = [], False
        for line in self.section(heading).splitlines():
            if not line.startswith("    "):
                here = place in line.strip().split(", ")
            elif here:
                lines.append(line.strip())
        return lines

    @property
    def everything(self):
        return self.printed + "".join(path.read_text() for path in self.directory.iterdir())

    def capture(self, pattern):
        return json.loads(sorted(self.directory.glob(pattern))[-1].read_text())


class Live:
    """`answers` and `replies` hold a test's changes: to an answer before it is signed, and to a route's reply."""

    def __init__(self, stage, output, capsys):
        self.site = Site(pages_for(ROOT / "codegen/contract"), stage.url)
        self.answers, self.replies = {}, {}
        self.output, self._capsys = output, capsys
        stage.on_request, stage.edit_answer = self._respond, self._edit

    def _respond(self, seen, serve):
        path = seen.target.partition("?")[0]
        if path in self.site.pages:
            return Raw(200, self.site.pages[path].encode())
        hook = next((hook for ending, hook in self.replies.items() if path.endswith(ending)), None)
        return hook(seen, serve) if hook else serve()

    def _edit(self, answer):
        # The sandbox invents a report for any URL, which the service does not do in a batch.
        if answer.get("schemaType") == "x402-trust-bulk":
            answer["results"] = [
                {"resource": row["resource"], "found": False} if f"/{MADE_UP}/" in row["resource"] else row
                for row in answer["results"]
            ]
        self.answers.get(answer.get("schemaType"), lambda _: None)(answer)

    def run(self, budget=None):
        code = main(["--output", str(self.output), *([f"--budget={budget}"] if budget else [])])
        printed = self._capsys.readouterr().out
        return Run(code, printed, Path(printed.rpartition(" are in ")[2].strip()))


@pytest.fixture
def live(stage, tmp_path, monkeypatch, capsys):
    for name, value in stage.env().items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("CI", raising=False)
    monkeypatch.setattr(trial, "CHAIN_SECONDS", 0)
    return Live(stage, tmp_path / "captures", capsys)
