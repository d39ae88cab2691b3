"""Draws 200 legal designs at random, and ranks them by cost: python -m benchmarks.designs [SEED]

An item's cost is given as a multiple of plain elr's, which is timed again before every design. What comes
before the first item is the reading of the study, the tables and any calibration. To run every calibration
would take most of an hour, so its time is worked out from its number of tests, and a cap is timed with every
probability at the cap.
"""

import math
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from benchmarks import machine
from benchmarks.costs import ELR, Study, Timed, changed, condition_of, timer
from cct.errors import InputError
from cct.methods.exposure import EXPOSURE_CONTROLS
from cct.methods.method import Needs
from cct.methods.selectors import SELECTORS
from cct.methods.stopping import STOPPING_RULES
from cct.simulation.fitting import guessed_fit, tests_to_fit
from cct.tabulation.cache import CACHE
from sweep.design.planned import PlannedCondition

DESIGNS, LISTED = 200, 8
SECONDS_EACH, MOST_SIMULEES = 0.05, 10_000
NO_BLUEPRINT = "no blueprint"
DEPARTURES: list[dict[str, Any]] = [
    {"b_error": "normal(0, 0.2)"},
    {"calibration_n": 500},
    {"leak_share": 0.1, "leak_examinees": 0.2},
    {"careless": 0.05},
]


class Cost(NamedTuple):
    design: str
    kind: str
    per_item: float  # over plain elr's
    preparing: float  # seconds
    calibrating: float


def drawn(rng: np.random.Generator, folder: Path) -> tuple[Study, str]:
    """A design, which may be illegal, and the kind of its blueprint."""

    def any_of(options: Sequence[Any]) -> Any:
        return options[int(rng.integers(len(options)))]

    def between(low: int, high: int) -> int:
        return round(math.exp(rng.uniform(math.log(low), math.log(high))))

    size, areas = between(30, 20_000), int(rng.integers(2, 9))
    length = between(10, min(200, size // 2))
    bank = {"model": any_of(["1pl", "2pl", "3pl", "4pl", "pcm", "gpcm", "grm"]), "size": size}
    bank["areas"] = ", ".join(f"area{number}={1 / areas}" for number in range(areas))
    test: dict[str, Any] = {
        "selector": any_of([name for name in SELECTORS if name not in ("multistage", "a-stratified")]),
        "stop": any_of([*STOPPING_RULES]),
        "estimator": any_of(["eap", "eap", "mle", "map", "wle"]),
        "exposure": any_of(["none", *EXPOSURE_CONTROLS]),
        "exposure_cap": any_of([0.15, 0.25, 0.4]),
        "group_size": between(2, 30),
        "min_items": max(1, int(length * rng.uniform(0, 0.6))),
        "max_items": length,
        "delta": 0.2,
        "target_se": 0.25,
        "form": "best",
        **any_of([{"cut": 0}, {"cut": round(rng.normal(), 1)}, {"cut": 0.5}, {"cuts": [-0.7, 0.7]}]),
    }
    if test["selector"] != "form":
        del test["form"]
    kind = any_of([NO_BLUEPRINT] * 6 + ["areas", "overlapping rules"])
    if kind != NO_BLUEPRINT:
        test["blueprint"] = _blueprint(rng, folder, size, areas, is_overlapping=kind != "areas")
    elif rng.random() < 0.2:
        test["content"] = "proportional"
    return {"bank": bank, "test": test, "reality": any_of(DEPARTURES) if rng.random() < 0.3 else {}}, kind


def _blueprint(
    rng: np.random.Generator, folder: Path, size: int, areas: int, *, is_overlapping: bool
) -> Path:
    shares = f"{70 // areas}%", f"{min(130 // areas + 1, 100)}%"
    rules = [("Number", "Item", "content", *shares)]
    for first, second in (1 + rng.choice(size, 2, replace=False) for _ in range(min(size // 20, 300))):
        rules.append(("Enemy", "Item", f"id in ({first}, {second})", "", ""))
    if is_overlapping:
        rules += [("Number", "Item", f"b {side} 0", "30%", "") for side in "<>"]
    file = folder / f"{rng.integers(2**62)}.csv"
    pd.DataFrame(rules, columns=["TYPE", "WHAT", "CONDITION", "LB", "UB"]).to_csv(file, index=False)
    return file


def described(study: Study, planned: PlannedCondition) -> str:
    applied = planned.condition.test.applied()
    names = "selector", "estimator", "stop", "exposure", "exposure_cap", "group_size", "content", "max_items"
    settings = [f"{study['bank']['model']} {len(planned.bank)}", *(applied.get(name) for name in names)]
    return " ".join(str(value) for value in (*settings, *study["reality"]) if value)


def _quicker(run: Callable[[], Timed]) -> Timed:
    """Of two runs, since the first can have had to deepen its lists."""
    return min(run(), run())


def cost_of(study: Study, kind: str, elr_nanoseconds: float) -> Cost:
    start = machine.clock_ns()
    planned = condition_of(study)
    fitted = guessed_fit(planned.bank, planned.condition)
    timer(planned, 2, fitted)()
    preparing, simulees = (machine.clock_ns() - start) / 1e9, 20
    while simulees < MOST_SIMULEES and _quicker(timer(planned, simulees, fitted)).seconds < SECONDS_EACH:
        simulees = min(simulees * 5, MOST_SIMULEES)
    timed = _quicker(timer(planned, simulees, fitted))
    CACHE.forget(planned.bank.digest)
    calibrating = tests_to_fit(planned.condition, timed.items / simulees) * timed.seconds / simulees
    ratio = timed.nanoseconds_per_item / elr_nanoseconds
    if kind == NO_BLUEPRINT and Needs.ALL_SCORES in planned.condition.test.methods.needs:
        kind = "progressive" if planned.condition.test.exposure == "progressive" else "over the posterior"
    return Cost(described(study, planned), kind, ratio, preparing, calibrating)


def main(seed: int) -> None:
    machine.pin_to_one_core()
    print(machine.describe())
    rng, found = np.random.default_rng(seed), list[Cost]()
    elr = timer(condition_of(ELR), 3000)
    with TemporaryDirectory() as scratch:
        # Both loops are compiled or loaded before anything is timed.
        blueprint = _blueprint(rng, Path(scratch), 750, 2, is_overlapping=True)
        timer(condition_of(changed(ELR, bank={"areas": "p=0.5, q=0.5"}, test={"blueprint": blueprint})), 2)()
        elr()
        while len(found) < DESIGNS:
            try:
                found.append(cost_of(*drawn(rng, Path(scratch)), elr().nanoseconds_per_item))
            except InputError:
                continue
    costs = pd.DataFrame(found)
    for kind, some in costs.groupby("kind"):
        print(f"\n{kind}: {len(some)} designs, {(some['per_item'] > 10).sum()} over 10 times elr")
        print(some.quantile([0.1, 0.5, 0.9, 1], numeric_only=True).round(2).to_string())
        print(some.nlargest(LISTED, "per_item").drop(columns="kind").round(2).to_string(index=False))
    for column in ("preparing", "calibrating"):
        print(f"\nThe longest at {column}:\n{costs.nlargest(LISTED, column).round(2).to_string(index=False)}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 0)
