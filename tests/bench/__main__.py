"""`make bench` prints the table of docs/performance.md. `make bench ARGS="free paid"` runs only those parts.

`make bench ARGS=release` compares this checkout with the last release. That part is not in the table.
"""

import sys

from tests.bench import answers, measures, purchases, service
from tests.bench.console import console
from tests.bench.release import release
from tests.bench.solana import solana
from tests.bench.upto import upto
from tests.bench.workbook import workbook

BENCHMARKS = measures.BENCHMARKS | {
    benchmark.__name__: benchmark
    for benchmark in (
        purchases.checked,
        solana,
        upto,
        purchases.flat,
        purchases.databases,
        purchases.caps,
        purchases.export,
        purchases.servers,
        answers.stream,
        answers.via,
        answers.file,
        answers.fifty,
        console,
        workbook,
    )
}


def row(line):
    def amount(value):
        return f"{value:,.{0 if value >= 50 else 1}f} {line.unit}"

    if line.target is None:
        return f"| {line.work} | {amount(line.ours)} | | | | |"
    if line.beside is None:
        found, cells = line.ours, ["", "", amount(line.target)]
    else:
        found = line.ours / line.beside
        cells = [amount(line.beside), f"{found:.2f}x", f"{line.target}x"]
    return f"| {' | '.join([line.work, amount(line.ours), *cells, 'met' if found <= line.target else 'missed'])} |"


names = sys.argv[1:] or BENCHMARKS
parts = BENCHMARKS | {"release": release}
if not parts.keys() >= set(names):
    sys.exit(f"The benchmarks are: {', '.join(parts)}.")
with service.running() as env:
    print("| Work | Ours | Beside | Ratio | Target | |\n|---|--:|--:|--:|--:|---|")
    for name in names:
        for line in parts[name](env):
            print(row(line), flush=True)
