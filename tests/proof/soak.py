"""`make soak`: seeded schedules against the invariants. See docs/proof.md."""

import argparse
import gc
import os
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from functools import partial

from tests.proof.schedules import Schedule, soaking
from tests.proof.solana import SolanaWorld
from tests.proof.upto import UptoWorld
from tests.proof.world import World

_BATCH = 500
# How the sellers are paid.
WORLDS = {"eip3009": World, "solana": SolanaWorld, "upto": UptoWorld}


def run(seeds, method="eip3009"):
    """The first violation of each seed that has one, and a count of what happened in all."""
    failures, tally = {}, Counter()
    with soaking():
        for seed in seeds:
            schedule = Schedule(seed, WORLDS[method])
            if violations := schedule.play():
                failures[seed] = violations[0]
            tally += schedule.tally()
    return failures, tally


def replay(seed, method="eip3009"):
    with soaking():
        schedule = Schedule(seed, WORLDS[method])
        violations = schedule.play()
    return schedule.simulation.story(), violations


def how_to_replay(failures, method="eip3009"):
    return "\n".join(
        f"{violation}\n  make soak ARGS='--method {method} --replay {seed}'" for seed, violation in failures.items()
    )


def main(arguments=None):
    parser = argparse.ArgumentParser(prog="make soak", description=__doc__)
    parser.add_argument("--count", type=int, default=100_000, help="how many seeds (default: %(default)s)")
    parser.add_argument("--first", type=int, default=0, help="the first seed (default: %(default)s)")
    parser.add_argument("--jobs", type=int, default=os.cpu_count(), help="processes (default: one for each core)")
    parser.add_argument("--replay", type=int, metavar="SEED", help="print every step of one schedule")
    parser.add_argument("--method", choices=WORLDS, default="eip3009", help="how the sellers are paid")
    options = parser.parse_args(arguments)
    if options.count < 1 or options.jobs < 1:
        parser.error("--count and --jobs must be at least 1")
    if options.replay is not None:
        story, violations = replay(options.replay, options.method)
        print(story, *dict.fromkeys(violations) or ["The invariants held."], sep="\n")
        return bool(violations)

    seeds, began = range(options.first, options.first + options.count), time.perf_counter()
    batches = [seeds[start : start + _BATCH] for start in range(0, len(seeds), _BATCH)]
    failed, tally = 0, Counter()
    with ProcessPoolExecutor(options.jobs) if options.jobs > 1 else nullcontext() as pool:
        for failures, counted in (pool.map if pool else map)(partial(run, method=options.method), batches):
            failed, tally = failed + len(failures), tally + counted
            if failures:
                print(how_to_replay(failures, options.method), flush=True)
            print(f"{tally['schedules']:,} of {len(seeds):,}", end="\r", file=sys.stderr)
    print(f"{len(seeds):,} schedules in {time.perf_counter() - began:.0f} s, {failed} failed.")
    print(*(f"{count:12,} {name}" for name, count in tally.most_common()), sep="\n")
    return bool(failed)


if __name__ == "__main__":
    # What has been imported stays, so the collector need not look through it again and again.
    gc.freeze()
    sys.exit(main())
