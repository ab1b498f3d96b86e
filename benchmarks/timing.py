"""What the benchmarks share. Every figure is a ratio of times taken in one run, turn and turn about."""

import logging
import os
import subprocess
import sys
import time
from pathlib import Path

logging.getLogger("photozdb").setLevel(logging.WARNING)


def real_data():
    folder = Path(os.environ.get("PHOTOZDB_DATA", ""))
    if not (folder / "quasars_dr5q_train.parquet").exists():
        sys.exit("This benchmark needs the real catalogs: set PHOTOZDB_DATA to their folder.")
    return folder


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def best(*functions, repeats=3):
    """The shortest time of each. They take turns, so that a busy spell slows all alike."""
    rounds = [[seconds(function) for function in functions] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def command(*words):
    return [sys.executable, "-m", "photozdb", *map(str, words)]


# A child's peak starts from its parent's size, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))
"""


def run(words):
    """The seconds and the peak gigabytes of a command."""
    start = time.perf_counter()
    done = subprocess.run([sys.executable, "-S", "-c", _MEASURE, *words], capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return time.perf_counter() - start, int(done.stdout) / 1e9


def report(what, measured, *, at_least=None, at_most=None, unit="×", detail=""):
    target = f"≥ {at_least:g}" if at_least is not None else f"≤ {at_most:g}" if at_most is not None else ""
    is_missed = (at_least is not None and measured < at_least) or (at_most is not None and measured > at_most)
    print(f"{what:<62} {measured:8.2f}{unit:<4} {target:<7} {'MISSED' if is_missed else '':<6} {detail}", flush=True)
