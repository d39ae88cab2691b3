"""The tests that programmes give, beside a plain one: python -m benchmarks.programmes [FOLDER]

FOLDER holds the example pools of the R package TestDesign, from its inst/extdata.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks import machine, shadow
from benchmarks.costs import ELR, Study, changed, condition_of, nanoseconds_per_item, timer
from cct.simulation.fitting import fit

SHARES = (18, 13, 9, 9, 9, 16, 12, 14)  # in percent, as in the manual's nursing blueprint; each may be 3 off
ITEMS, ENEMY_PAIRS = 2000, 300
RASCH: Study = {
    "simulees": {"theta": "normal(0.5, 0.7)"},
    "bank": {
        "model": "1pl",
        "size": ITEMS,
        "areas": ", ".join(f"area{number}={share / 100}" for number, share in enumerate(SHARES)),
    },
    "test": {"selector": "fi-ability", "stop": "ci", "cut": 0, "min_items": 70, "max_items": 135},
}
MINUTES_PER_ITEM = 1.5
REAL_CANDIDATES: Study = {
    "timing": {
        "seconds": "lognormal(4.2, 0.35)",
        "item_sd": 0.45,
        "speed_sd": 0.25,
        "speed_correlation": 0.2,
    },
    "subgroup": {
        "reference": {"share": 0.7},
        "focal": {"share": 0.2, "theta": "normal(-0.2, 0.8)", "dif": 0.4, "dif_items": 0.1},
        "accommodated": {"share": 0.1, "items": "id <= 500", "time_factor": 1.5},
    },
}


def nursing_blueprint(folder: Path) -> Path:
    rng = np.random.default_rng(0)
    rules = [
        ("Number", "Item", f"content == 'area{number}'", f"{share - 3}%", f"{share + 3}%")
        for number, share in enumerate(SHARES)
    ]
    for first, second in (1 + rng.choice(ITEMS, 2, replace=False) for _ in range(ENEMY_PAIRS)):
        rules.append(("Enemy", "Item", f"id in ({first}, {second})", "", ""))
    file = folder / "nursing.csv"
    pd.DataFrame(rules, columns=["TYPE", "WHAT", "CONDITION", "LB", "UB"]).to_csv(file, index=False)
    return file


def designs(scratch: Path, pools: Path | None) -> dict[str, tuple[Study, int]]:
    """Each with the number of simulees to time."""
    among = {size: changed(RASCH, test={"exposure": "randomesque", "group_size": size}) for size in (15, 50)}
    found = {
        "plain elr": (ELR, 10_000),
        "Rasch": (RASCH, 10_000),
        "randomesque among 15": (among[15], 4000),
        "randomesque among 50": (among[50], 4000),
        "nursing": (changed(among[15], test={"blueprint": nursing_blueprint(scratch)}), 4000),
    }
    for name in ("plain elr", "nursing"):
        study, n = found[name]
        minutes = MINUTES_PER_ITEM * study["test"]["max_items"]
        found[f"{name}, real candidates"] = changed(study, test={"time_limit": minutes}) | REAL_CANDIDATES, n
    if pools:
        reading = shadow.study(pools, "reading")
        found["science"], found["reading"] = (shadow.study(pools, "science"), 2000), (reading, 1000)
        found["reading, retakes"] = (
            changed(reading, simulees={"attempts": 2}, test={"repeat_items": "never"}),
            400,
        )
    return found


def seconds_to_fit(study: Study) -> float:
    planned, start = condition_of(study), machine.clock_ns()
    fit(planned.bank, planned.condition)
    return (machine.clock_ns() - start) / 1e9


def main(pools: Path | None) -> None:
    machine.pin_to_one_core()
    print(machine.describe(), f"\n\n{'':30}{'ns per item':>12}{'/ elr':>8}")
    with TemporaryDirectory() as scratch:
        timers = {
            name: timer(condition_of(study), n) for name, (study, n) in designs(Path(scratch), pools).items()
        }
    costs = nanoseconds_per_item(timers)
    for name, cost in costs.items():
        print(f"{name:30}{cost:12,.0f}{cost / costs['plain elr']:8.1f}", flush=True)
    if pools:
        capped = changed(
            shadow.study(pools, "reading"), test={"exposure": "sympson-hetter", "exposure_cap": 0.3}
        )
        print(f"\nCalibrating a cap of 0.3 on the reading pool: {seconds_to_fit(capped):.1f} s")
        for pool in ("science", "reading"):
            panel = changed(shadow.study(pools, pool), test={"selector": "multistage", "panel": "best"})
            print(f"Assembling a 1-3-3 panel from the {pool} pool: {seconds_to_fit(panel):.1f} s")


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else None)
