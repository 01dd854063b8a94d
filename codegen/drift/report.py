"""The generator's report, as Markdown and as JSON."""

import json
import re
from dataclasses import dataclass, field
from enum import Enum

from codegen.drift.changes import Change, Impact

# The body of a pull request can hold 65,536 characters, so we shorten the Markdown report. The JSON report is always
# complete.
MAX_MARKDOWN_LENGTH = 60_000


class Status(Enum):
    """The report's heading and the exit code. Codes 1 and 2 are reserved for Python's crashes and usage errors."""

    CLEAN = ("No drift", 0)
    DRIFT = ("The service has changed", 3)
    REFRESHED = ("Refreshed from the service", 0)
    GENERATED = ("Generated from the contract", 0)
    UNREADABLE = ("The site could not be read", 4)
    STOPPED = ("The build stopped", 5)

    def __init__(self, heading: str, exit_code: int) -> None:
        self.heading = heading
        self.exit_code = exit_code


@dataclass
class Report:
    status: Status = Status.CLEAN
    changes: list[Change] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    written: list[str] = field(default_factory=list)

    def as_json(self) -> str:
        changes = [
            {"class": change.impact, "pointer": change.pointer, "summary": change.summary, "details": change.details}
            for impact in Impact
            for change in self.changes
            if change.impact is impact
        ]
        parts = {"changes": changes, "errors": self.errors, "notes": self.notes, "written": self.written}
        return json.dumps({"status": self.status.name.lower(), **parts}, indent=2)

    def as_markdown(self) -> str:
        blocks = [f"# {self.status.heading}"]
        if self.status in (Status.UNREADABLE, Status.STOPPED):
            blocks.append("\nNothing was written.")
        sections = {
            "Errors" if self.status is Status.UNREADABLE else "What stops the build": map(_item, self.errors),
            **{
                impact.capitalize(): [_change(change) for change in self.changes if change.impact is impact]
                for impact in Impact
            },
            "Notes": map(_item, self.notes),
            "Written": map(_item, self.written),
        }
        for heading, section in sections.items():
            if items := list(section):
                blocks += [f"\n## {heading}\n", *items]
        length = 0
        for count, block in enumerate(blocks):
            length += len(block) + 1
            if length > MAX_MARKDOWN_LENGTH:
                return "\n".join([*blocks[:count], "\nThe rest is left out. The JSON report has all of it."])
        return "\n".join(blocks)


def _change(change: Change) -> str:
    # Pointers and details hold only characters that we have checked, so they cannot end a code span or a code block.
    line = f"- `{change.pointer}`: {_plain(change.summary)}"
    return "\n".join([line, "  ```", *(f"  {each}" for each in change.details), "  ```"]) if change.details else line


def _item(text: str) -> str:
    return f"- {_plain(text)}"


def _plain(text: str) -> str:
    """Make text that may quote the site into one printable line.

    The line is put into a code span if Markdown could read any part of it as markup or as a link.
    """
    line = re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], " ".join(text.split()))
    if not re.search(r"[<\[*@&#\\]|://|www\.|(?<!\w)_|'.*`", line):
        return line
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence}{line}{fence}" if fence == "`" else f"{fence} {line} {fence}"
