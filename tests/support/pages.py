"""The manual's shell examples, and a shell to run them in."""

import os
import re
import subprocess
from pathlib import Path

from tests.support.commands import COMMAND
from tests.support.needs import ROOT


def shell_blocks(page):
    return re.findall(r"```sh\n(.*?)```", (ROOT / page).read_text("utf-8"), re.DOTALL)


def shell(script, home, env, programs=Path(COMMAND).parent):
    """Starts bash in an empty home directory, with stderr on stdout. It stops at the first command that fails."""
    home.mkdir(exist_ok=True)
    env = {name: value for name, value in os.environ.items() if not name.startswith("XDG_")} | env
    env |= {"HOME": str(home), "PATH": f"{programs}{os.pathsep}{env['PATH']}"}
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.Popen(["bash", "-ec", script], env=env, cwd=home, text=True, start_new_session=True, **streams)


def output_of(script, home, env, **options):
    process = shell(script, home, env, **options)
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0, output
    return output
