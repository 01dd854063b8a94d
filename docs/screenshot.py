"""Write screenshot.svg from what the installed command prints on the sandbox."""

import os
import re
import subprocess
import sys
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

COLUMNS = 80
COMMANDS = (
    "score https://storm.example.com/api/forecast",
    "check https://weather.example.com/v1/alerts --amount 9000",
)


def output_of(command: str) -> Text:
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(("X402_", "NO_COLOR"))}
    terminal = {"COLUMNS": str(COLUMNS), "FORCE_COLOR": "1", "TERM": "xterm", "PYTHONIOENCODING": "utf-8"}
    program = Path(sys.executable).with_name("x402-trust")
    done = subprocess.run(
        [program, "--sandbox", *command.split()], env=inherited | terminal, capture_output=True, encoding="utf-8"
    )
    # `check` exits with a code of its own on review.
    if done.stderr or not done.stdout:
        sys.exit(f"x402-trust {command} failed: {done.stderr}")
    return Text.from_ansi(done.stdout.rstrip("\n"))


def main() -> None:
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


if __name__ == "__main__":
    main()
