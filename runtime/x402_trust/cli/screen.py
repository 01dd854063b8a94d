"""The command line's output. Answers go to stdout. Notes, warnings and questions go to stderr."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, TextIO

import typer
from rich.cells import cell_len
from rich.console import Console, Group, RenderableType
from rich.text import Text

from x402_trust.cli.exits import Exit
from x402_trust.cli.views.cells import cell

if TYPE_CHECKING:
    from x402_trust.records.approval import Choice

_ANSWERS: "dict[str, Choice]" = {"once": "once", "y": "once", "yes": "once", "always": "always", "no": "no", "n": "no"}
_SANDBOX = Text("SANDBOX: invented data, play money", "bold magenta")
# For wrapping, a shell command counts as one word. We recognise a command by its backticks, or because it sets an X402_
# variable, in which case it runs to the end of the line.
_WORD = re.compile(r"(?:export |\$env:)X402_.*|(?:`[^`\n]*`|\S)+")


def _wrapped(text: Text, width: int) -> Text:
    """Break lines only between words. A word that is longer than a line stays whole, and the terminal wraps it."""
    characters, line_start = list(text.plain), 0
    for word in _WORD.finditer(text.plain):
        line_start = max(line_start, text.plain.rfind("\n", line_start, word.start()) + 1)
        before = text.plain[line_start : word.start()]
        if before.strip() and cell_len(before + word[0]) > width:
            characters[word.start() - 1], line_start = "\n", word.start()
    wrapped = text.copy()
    wrapped.plain = "".join(characters)
    return wrapped


class _Console(Console):
    def print_whole(self, *parts: RenderableType) -> None:
        """Print text with our own wrapping. Rich would break a long URL or command, which could then not be copied."""
        for part in parts:
            if isinstance(part, Group):
                self.print_whole(*part.renderables)
            elif isinstance(part, Text) and not part.no_wrap:
                self.print(_wrapped(part, self.width), soft_wrap=True)
            else:
                self.print(part)

    def on_broken_pipe(self) -> None:
        self.quiet = True
        # Python flushes the stream again when it exits. Point it at the null device, so that this cannot fail too.
        os.dup2(os.open(os.devnull, os.O_WRONLY), self.file.fileno())
        if not self.stderr:
            raise typer.Exit(Exit.CLOSED_PIPE)


class Screen:
    def __init__(self, stdout: TextIO, *, as_json: bool, sandbox: bool) -> None:
        self.as_json = as_json
        self.sandbox = sandbox
        self.json_lines = False
        # While a command runs, `sys.stdout` leads to stderr, so that a signer that prints cannot spoil an answer.
        self.stdout = stdout
        self._out = _Console(file=self.stdout, markup=False, emoji=False, highlight=False)
        self._err = _Console(markup=False, emoji=False, highlight=False, stderr=True)
        self._marked = False

    def show(self, *parts: RenderableType) -> None:
        self._mark(self._out)
        self._out.print_whole(*filter(None, parts))

    def json(self, document: Mapping[str, Any]) -> None:
        """Print JSON in pure ASCII, so that it holds no control characters and reads the same in every code page."""
        self.write(json.dumps(document, indent=None if self.json_lines else 2) + "\n")

    def marked(self, document: Mapping[str, Any]) -> dict[str, Any]:
        from x402_trust.client.shapes import marked

        return marked(document, sandbox=self.sandbox)

    def write(self, content: str | bytes) -> None:
        self._mark(self._err)
        try:
            self.stdout.buffer.write(content) if isinstance(content, bytes) else self.stdout.write(content)
            self.stdout.flush()
        except BrokenPipeError:
            self._out.on_broken_pipe()

    def tell(self, part: RenderableType) -> None:
        self._err.print_whole(part)

    def note(self, message: str, style: str = "dim") -> None:
        """Print a message on stderr. It is wrapped in a terminal, and stays on one line in a log or a pipe."""
        text = cell(message, style)
        self._err.print(_wrapped(text, self._err.width) if self._err.is_terminal else text, soft_wrap=True)

    def note_lines(self, text: str) -> None:
        for line in text.splitlines():
            self.note(line, "")

    def warn(self, *warnings: str) -> None:
        for warning in warnings:
            self.note(f"Warning: {warning}", "yellow")

    def confirm(self, question: str) -> bool:
        self._err.print(cell(f"{question} [y/N] ", "bold"), end="")
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def choose(self, question: str) -> "Choice | None":
        """Ask whether to pay. Any reply but once, always or no returns None, and the question then stays open."""
        self.note_lines(question)
        self._err.print(cell("Answer once, always or no: ", "bold"), end="")
        return _ANSWERS.get(sys.stdin.readline().strip().lower())

    @property
    def interactive(self) -> bool:
        return bool(sys.stdin and sys.stdin.isatty() and self._err.file.isatty())

    def waiting(self) -> AbstractContextManager[object]:
        return self._err.status("Asking", spinner="line") if self._err.file.isatty() else nullcontext()

    @contextmanager
    def progress(self, doing: str = "Scoring") -> Iterator[Callable[[int, int], None]]:
        from rich.progress import BarColumn, MofNCompleteColumn, Progress

        hidden = not self._err.file.isatty()
        with Progress(
            doing, BarColumn(), MofNCompleteColumn(), console=self._err, transient=True, disable=hidden
        ) as bar:
            task = bar.add_task("", total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)

    def _mark(self, console: Console) -> None:
        if self.sandbox and not self._marked:
            self._marked = True
            console.print(_SANDBOX)
