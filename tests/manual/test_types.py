import subprocess
import sys

import pytest

from tests.manual.test_python import EXAMPLES
from tests.support.needs import ROOT

pytestmark = pytest.mark.slow

# An example of the guard may leave the making of the SDK's client to the reader.
PAYER = "from x402 import x402ClientSync\npayer = x402ClientSync()\n"


def test_every_example_passes_strict_type_checking(tmp_path):
    files = [tmp_path / f"example_{number}.py" for number in range(len(EXAMPLES))]
    for file, code in zip(files, EXAMPLES, strict=True):
        file.write_text((PAYER if "guard(payer" in code and "payer =" not in code else "") + code, "utf-8")

    checked = subprocess.run(
        [sys.executable, "-m", "mypy", "--strict", "--pretty", *files], cwd=ROOT, capture_output=True, text=True
    )

    assert f"no issues found in {len(EXAMPLES)} source files" in checked.stdout, checked.stdout + checked.stderr
