"""An item's cost in this checkout, over that in another: python -m benchmarks.against CHECKOUT

Each checkout has a process of its own. They take turns on one core, so that a slow spell falls on both.
"""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import cct

REPEATS, SIMULEES = 25, 10_000
# Whether glibc gives freed memory back depends on what a process did before, which moves a ratio by a tenth.
KEEP_MEMORY = dict.fromkeys(("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_"), str(2**30))
ELR = {"selector": "elr", "cut": 0, "min_items": 5, "max_items": 80}
SHORT = {"selector": "fi-bound", "cut": 0, "min_items": 5, "max_items": 30, "delta": 0.3}
DRIFT = {"reality": {"b_error": "normal(0, 0.2)"}}
DESIGNS: dict[str, dict[str, Any]] = {
    "the peers' test": {"selector": "fi-ability", "cut": 0, "stop": "fixed", "max_items": 50},
    "elr": ELR,
    "elr, three cuts": {"selector": "elr", "cuts": [-1, 0, 1], "min_items": 5, "max_items": 60},
    "elr, drift": ELR | DRIFT,
    "a short test": SHORT,
    "a short test, drift": SHORT | DRIFT,
}


def serve() -> None:
    """Simulates each design that is named on standard input, and prints its mean length and cost."""
    rng = np.random.default_rng(0)
    slopes, locations = rng.lognormal(0.38, 0.25, 750), rng.uniform(-4, 4, 750)
    bank = cct.Bank.of(cct.Item("2pl", a, b) for a, b in zip(slopes, locations, strict=True))
    for name in sys.stdin:
        start = time.process_time_ns()
        length = cct.simulate(bank, SIMULEES, **DESIGNS[name.strip()]).length
        print(length.mean(), (time.process_time_ns() - start) / length.sum(), flush=True)


def ask(server: "subprocess.Popen[str]", design: str) -> list[float]:
    assert server.stdin
    assert server.stdout
    print(design, file=server.stdin, flush=True)
    return [float(number) for number in server.stdout.readline().split()]


def started(checkout: Path) -> "subprocess.Popen[str]":
    command = [sys.executable, "-c", f"import runpy; runpy.run_path({__file__!r})['serve']()"]
    environment, pipe = os.environ | {"OPENBLAS_NUM_THREADS": "1"} | KEEP_MEMORY, subprocess.PIPE
    return subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, cwd=checkout, env=environment)


def main(other: Path) -> None:
    from benchmarks import machine  # which the other checkout may lack

    machine.pin_to_one_core()
    print(f"{'':22}{'mean length':>12}{'ns per item':>13}{'/ the other':>13}")
    with started(Path(__file__).parents[1]) as here, started(other) as there:
        for design in DESIGNS:
            runs = [ask(here, design) + ask(there, design) for _ in range(1 + REPEATS)][1:]
            cost = statistics.median(run[1] for run in runs)
            ratio = statistics.median(run[1] / run[3] for run in runs)
            print(f"{design:22}{runs[0][0]:>12.0f}{cost:>13.0f}{ratio:>13.2f}", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
