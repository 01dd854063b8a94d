"""Write the manual's two pictures from what the installed command shows on the sandbox."""

import os
import re
import signal
import subprocess
import sys
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

from tests.support.browser import DESKTOP, chromium

PROGRAM = Path(sys.executable).with_name("x402-trust")
ENVIRONMENT = {name: value for name, value in os.environ.items() if not name.startswith(("X402_", "NO_COLOR"))}
COLUMNS = 80
COMMANDS = (
    "score https://storm.example.com/api/forecast",
    "check https://weather.example.com/v1/alerts --amount 9000",
)


def output_of(command: str) -> Text:
    terminal = {"COLUMNS": str(COLUMNS), "FORCE_COLOR": "1", "TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    done = subprocess.run(
        [PROGRAM, "--sandbox", *command.split()], env=ENVIRONMENT | terminal, capture_output=True, encoding="utf-8"
    )
    # `check` exits with a code of its own on review.
    if done.stderr or not done.stdout:
        sys.exit(f"x402-trust {command} failed: {done.stderr}")
    return Text.from_ansi(done.stdout.rstrip("\n"))


def terminal() -> None:
    console = Console(record=True, width=COLUMNS + 2, file=StringIO())
    for position, command in enumerate(COMMANDS):
        console.print(
            Text.assemble("\n" * bool(position), ("$ ", "green"), (f"x402-trust --sandbox {command}", "bold"))
        )
        console.print(output_of(command))
    svg = console.export_svg(title="x402-trust", theme=MONOKAI, unique_id="terminal")
    # Rich's template loads its font from the network and links to its makers.
    svg = re.sub(r"@font-face \{.*?\}|<!--.*?-->", "", svg, flags=re.DOTALL)
    svg = svg.replace("Fira Code, monospace", "Menlo, Consolas, DejaVu Sans Mono, monospace")
    target = Path(__file__).with_suffix(".svg")
    target.write_text("".join(f"{line.rstrip()}\n" for line in svg.splitlines() if line.strip()), encoding="utf-8")
    print(f"Wrote docs/{target.name}")


def web_console() -> None:
    command = [PROGRAM, "--sandbox", "console", "--port", "0"]
    with (
        subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, text=True) as process,
        chromium() as browser,
    ):
        try:
            page = browser.new_page(viewport=DESKTOP)
            page.goto(process.stdout.readline().strip())
            page.screenshot(path=Path(__file__).with_name("console.png"))
        finally:
            process.send_signal(signal.SIGINT)
    print("Wrote docs/console.png")


if __name__ == "__main__":
    terminal()
    web_console()
