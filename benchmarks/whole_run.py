"""The built-in studies from command to tables: python -m benchmarks.whole_run [times] [shares] [precision]"""

import os
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest.mock import patch

import sweep
from benchmarks import machine
from benchmarks.scale import ONE_CONDITION, measured
from sweep.execution.process import collect_garbage_seldom

TARGETS = {"expected_mean_length": 0.1, "expected_error_rate": 0.0002}


def times(scratch: Path) -> None:
    (study := scratch / "tiny.toml").write_text(f"[simulees]\nn = 10\n{ONE_CONDITION}")
    tiny = ("run", study, "--out")
    _, warm = (measured(*tiny, scratch / name).seconds for name in ("cold", "warm"))
    print(f"sweep --help    {measured('--help').seconds:5.2f} s")
    print(f"ten simulees    {warm:5.1f} s")
    print(f"lau-wang        {measured('run', 'lau-wang', '--out', scratch / 'lau-wang').seconds:5.1f} s")
    two, one = (measured("run", "nydick", "--workers", n, "--out", scratch / str(n)).seconds for n in (2, 1))
    print(f"nydick          {two:5.1f} s on two workers, {one:.1f} s on one: {one / two:.2f} times as fast")
    print(f"its report      {measured('report', scratch / '2').seconds:5.1f} s")


def shares(scratch: Path) -> None:
    """How much of nydick's CPU the compiled loop takes, with all the work in this process."""
    from cct.kernel import loop

    administer, inside = loop.administer, []

    def timed(*arguments: Any) -> bool:
        start = time.process_time()
        is_done = administer(*arguments)
        inside.append(time.process_time() - start)
        return is_done

    os.environ["OPENBLAS_NUM_THREADS"] = "1"  # as the command does both
    collect_garbage_seldom()
    start = time.process_time()
    with patch.object(loop, "administer", timed):
        sweep.run("nydick", scratch, workers=0, quiet=True)
    outside = time.process_time() - start - sum(inside)
    print(f"nydick's CPU    {sum(inside):5.1f} s in the loop, and {outside:.1f} s outside it")


def precision(scratch: Path) -> None:
    """Against the one n that would reach the same targets in every condition."""
    settings = {"keep": "summary", "simulees.n": 1000, "simulees.precision": TARGETS}
    summary = sweep.run("nydick", scratch, set=settings, quiet=True).summary
    assert summary["precision_met"].all()
    largest, n = summary["n"].max(), summary["n"]
    items = (summary["mean_length"] * largest).sum() / (summary["mean_length"] * n).sum()
    print(
        f"{TARGETS}: n from {n.min():,} to {largest:,}, and {n.sum():,} in all. One n would take "
        f"{largest * len(n) / n.sum():.1f} times the simulees, and {items:.1f} times the items."
    )


if __name__ == "__main__":
    print(machine.describe())
    for part in sys.argv[1:] or ("times", "shares", "precision"):
        with TemporaryDirectory() as folder:
            {"times": times, "shares": shares, "precision": precision}[part](Path(folder))
