"""Each command on a small and a large study: python -m benchmarks.commands [times] [plans] [compiling]

`times` runs them from the command line, and then from Python with its libraries loaded. `plans` holds the
time that `sweep plan` gives against that of the run. `compiling` times the first runs on a new machine.
"""

import os
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import tomli_w

import sweep
from benchmarks import machine
from benchmarks.costs import ELR, Study, changed
from benchmarks.programmes import RASCH, nursing_blueprint
from benchmarks.scale import measured
from cct.kernel.compile import CACHE_VARIABLE

LIMIT = "error_rate<=0.1"
TUNE = {"require": [LIMIT], "vary": {"test": {"delta": [0.1, 0.6], "max_items": [20, 80]}}}
SMALL = changed(ELR, simulees={"n": 2000}, test={"selector": ["fi-bound", "elr"], "alpha": [0.05, 0.1]})
LARGE = changed(
    ELR,
    simulees={"n": 10_000},
    bank={"size": 2000},
    test={
        "selector": ["fi-bound", "fi-ability", "kl-estimated", "elr"],
        "exposure": ["none", "randomesque"],
        "cut": [-1, 0, 1],
        "alpha": [0.01, 0.02, 0.05, 0.1, 0.2],
        "beta": [0.02, 0.05, 0.1],
    },
)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def saved(study: Study, file: Path) -> Path:
    file.write_text(tomli_w.dumps(study), "utf-8")
    return file


def times(scratch: Path) -> None:
    print(f"{'':16}{'command':>9}{'Python':>9}")
    for size, study in (("warming", SMALL), ("small", SMALL), ("large", LARGE)):
        levels = {name: value[-1] for name, value in study["test"].items() if isinstance(value, list)}
        design = [f"--design={name}={level}" for name, level in levels.items()]
        to_tune = changed(study, test={"alpha": 0.05, "beta": 0.05, "cut": 0}) | {"tune": TUNE}
        file, tuned = saved(study, scratch / "study.toml"), saved(to_tune, scratch / "tune.toml")
        typed, called = (scratch / size / way for way in ("typed", "called"))
        out = typed / "run"
        actions: dict[str, tuple[tuple[object, ...], Callable[[], object]]] = {
            "run": ((file, "--out", out), partial(sweep.run, file, called / "run", quiet=True)),
            "tune": (
                (tuned, "--out", typed / "tune"),
                partial(sweep.tune, tuned, called / "tune", quiet=True),
            ),
            "compare": ((out, "--baseline", "selector=elr"), partial(sweep.compare, out, "selector=elr")),
            "choose": ((out, "--require", LIMIT), partial(sweep.choose, out, [LIMIT])),
            "report": ((out,), partial(sweep.report, called / "run")),
            "export": (
                (out, *design, "--out", typed / "export"),
                partial(sweep.export, out, called / "export", design=levels),
            ),
        }
        for name, (arguments, call) in actions.items():
            by_command, by_call = measured(name, *arguments).seconds, seconds(call)
            if size != "warming":
                print(f"{size:7}{name:9}{by_command:9.2f}{by_call:9.2f}", flush=True)


def overlapping_blueprint(scratch: Path) -> str:
    rules = "TYPE,WHAT,CONDITION,LB,UB\nNumber,Item,content,5%,25%\nNumber,Item,b < 0,30%,\n"
    (file := scratch / "overlapping.csv").write_text(rules, "utf-8")
    return str(file)


def compiling(scratch: Path) -> None:
    """Each is the first run of its kind, after those above it."""
    blueprints = {
        "the common blueprint": str(nursing_blueprint(scratch)),
        "a plan": overlapping_blueprint(scratch),
    }
    tests = {"no blueprint": {"exposure": "progressive"}} | {
        name: {"blueprint": file} for name, file in blueprints.items()
    }
    with patch.dict(os.environ, {CACHE_VARIABLE: str(scratch / "cache")}):
        for name, test in tests.items():
            file = saved(changed(RASCH, simulees={"n": 10}, test=test), scratch / "study.toml")
            cold, warm = (
                measured("run", file, "--out", scratch / name / run).seconds for run in ("cold", "warm")
            )
            print(f"compiling for {name:22}{cold - warm:6.1f} s", flush=True)


def plans(scratch: Path) -> None:
    nursing = {"blueprint": str(nursing_blueprint(scratch)), "exposure": "randomesque", "group_size": 15}
    many, capped = {"n": 100_000}, {"exposure": "sympson-hetter"}
    studies = {
        "small": SMALL,
        "large": LARGE,
        "paths": changed(ELR, simulees={"n": 500_000}) | {"keep": "paths"},
        "many conditions": changed(
            ELR, simulees={"n": 50}, test={"alpha": [step / 1e4 for step in range(1, 3000)]}
        ),
        "nursing": changed(RASCH, simulees=many, test=nursing),
        "a plan": changed(RASCH, simulees={"n": 20_000}, test={"blueprint": overlapping_blueprint(scratch)}),
        "a cap": changed(RASCH, test=capped),
        "a conditional cap": changed(ELR, test={"exposure": "conditional-sympson-hetter"}),
        "optimal": changed(ELR, test={"stop": "optimal", "error_cost": [100, 300, 1000]} | capped),
        "progressive": changed(RASCH, simulees=many, test={"exposure": "progressive"}),
        "large banks": changed(ELR, bank={"model": "gpcm", "size": 20_000, "draw": [1, 2, 3, 4]}),
    }
    print(f"\n{'':20}{'planned':>9}{'run':>9}{'ratio':>7}")
    for name, study in studies.items():
        file, out = saved(study, scratch / "study.toml"), scratch / name
        planned, run = sweep.plan(file, out).seconds, measured("run", file, "--out", out).seconds
        print(f"{name:20}{planned:9.1f}{run:9.1f}{planned / run:7.2f}", flush=True)


if __name__ == "__main__":
    print(machine.describe())
    for part in sys.argv[1:] or ("times", "plans", "compiling"):
        with TemporaryDirectory() as folder:
            {"times": times, "plans": plans, "compiling": compiling}[part](Path(folder))
