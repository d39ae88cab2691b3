"""What each method costs per item, beside elr and the floor: python -m benchmarks.methods"""

import math
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import product
from timeit import timeit
from typing import Any
from unittest.mock import patch

import numba
import numpy as np

import cct
from benchmarks import machine
from cct.arrays import Floats
from cct.irt.bank import Bank
from cct.irt.calibration import estimated
from cct.kernel.draws import mix, to_unit
from cct.methods.exposure import EXPOSURE_CONTROLS
from cct.methods.selectors import SELECTORS
from cct.settings import BankSettings
from cct.simulation.engine import run_tests


@cct.over_posterior
def own_information(theta: Floats, bank: Bank, cut: float, delta: float) -> Floats:
    return cct.information(bank, (theta + cut) / 2)


@cct.stopping_rule("log-odds")
def own_odds(length: Floats, alpha: float, beta: float) -> tuple[Floats, Floats]:
    return np.log(beta) * (1 + 1 / length), -np.log(alpha) * (1 + 1 / length)


REPEATS = 3
SIMULEES = 10_000
BASE: dict[str, Any] = {"selector": "elr", "cut": 0, "delta": 0.15, "min_items": 5, "max_items": 80}
VARIANTS: list[dict[str, Any]] = [
    *({"selector": name} for name in SELECTORS if name not in ("form", "multistage")),
    {"selector": "form", "form": "best"},
    {"selector": "multistage"},
    {"selector": own_information},
    {"first_items": "1, 2"},
    {"start_items": 3},
    {"pretest_items": 3},
    {"stop": "posterior"},
    {"stop": "optimal", "error_cost": 500},
    {"stop": own_odds},
    *({"estimator": name} for name in ("mle", "map", "wle")),
    *({"stop": name, "target_se": 0.2} for name in ("glr", "ci", "se", "fixed")),
    {"curtail": 1},
    {"curtail": 0.95},
    {"cuts": [-0.7, 0.7], "cut": None},
    *({"exposure": name} for name in EXPOSURE_CONTROLS if name != "none"),
    {"content": "proportional"},
    {"content": "proportional", "exposure": "sympson-hetter"},
]
DEPARTURES: list[dict[str, Any]] = [
    {"b_error": "normal(0, 0.2)"},
    {"calibration_n": 400},
    {"leak_share": 0.05},
    {"leak_share": 0.05, "leak_items": "most-exposed", "leak_examinees": 0.2},
    {"careless": 0.05},
]


def nydick_bank(size: int, c: float = 0.2) -> Bank:
    """Slopes and flat locations as in Nydick (2016), in five content areas."""
    settings = {"model": "3pl", "size": size, "a": "lognormal(0.38, 0.25)", "b": "uniform(-4, 4)", "c": c}
    return replace(BankSettings.parse(settings).generate(seed=0), content=(np.arange(size) % 5).astype(str))


def panel_of(bank: Bank) -> list[tuple[str, int, int]]:
    """Modules of 10 items, in stages of 1, 3 and 3."""
    unused, panel = np.ones(len(bank)), []
    for stage, theta in [(1, 0), *product((2, 3), (-1, 0, 1))]:
        rows = np.argsort(cct.information(bank, np.array([float(theta)]))[0] * unused)[-10:]
        unused[rows] = 0
        panel += [(id, stage, theta) for id in bank.ids[rows]]
    return panel


def contender(
    bank: Bank, settings: dict[str, Any], simulees: int, reality: dict[str, Any] | None = None
) -> Callable[[], int]:
    """A function that runs the tests and returns the items given. Calibration and tables are not timed."""
    with patch("cct.api.run_attempts") as running:  # which is handed the condition, ready to run
        cct.simulate(bank, 1, reality=reality, panel=panel_of(bank), **settings)
    (bank, condition, _), fitted = running.call_args.args, running.call_args.kwargs["fitted"]
    drawn = condition.drawn(0, simulees)
    return lambda: int(run_tests(bank, condition, drawn, fitted=fitted).exposure.sum())


def nanoseconds_per_item(contenders: dict[str, Callable[[], int]]) -> dict[str, float]:
    """The median of interleaved repeats, each straight after a run that has warmed the caches."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for _ in range(REPEATS):
        for name, run in contenders.items():
            run()
            start = time.perf_counter()
            items = run()
            times[name].append((time.perf_counter() - start) / items * 1e9)
    return {name: float(np.median(own)) for name, own in times.items()}


@numba.njit
def _floor(a: Any, b: Any, c: Any, ratios: Any, thetas: Any, length: int) -> float:
    """The least that any simulator must do: draw each answer, and add up its likelihood ratio."""
    total = 0.0
    for simulee, theta in enumerate(thetas):
        key = mix(np.uint64(1), np.uint64(simulee))
        for item in range(length):
            chance = to_unit(mix(key, np.uint64(item)))
            total += ratios[
                int((chance - c[item]) * (1 + math.exp(a[item] * (b[item] - theta))) < 1 - c[item]), item
            ]
    return total


def floor(bank: Bank) -> int:
    ratios, thetas = cct.log_probabilities(bank, np.zeros(1))[:, 0], np.linspace(-2, 2, SIMULEES)
    _floor(bank.a, bank.b, bank.c, ratios, thetas, 50)
    return SIMULEES * 50


def print_cost_of_calibration() -> None:
    print("\nCalibrating 2,000 items on 1,000 examinees, beside 200,000 plain tests on that bank:")
    banks = {"3pl": nydick_bank(2000)}
    banks |= {
        name: BankSettings.parse({"model": name, "size": 2000}).generate(0)
        for name in ("2pl", "4pl", "gpcm", "grm")
    }
    for name, bank in banks.items():
        jobs = partial(estimated, bank, 1000, 0, 1), partial(cct.simulate, bank, 200_000, **BASE)
        calibrating, testing = np.median(
            [[timeit(job, number=1) for job in jobs] for _ in range(REPEATS)], axis=0
        )
        print(f"{name:6}{calibrating:6.2f} s{testing:6.2f} s{calibrating / testing:7.2f} times")


def main() -> None:
    machine.pin_to_one_core()
    print(machine.describe(), f"\nA 3PL bank of 750, the EAP, and {BASE}, but for:\n")
    bank = nydick_bank(750)
    contenders: dict[str, Callable[[], int]] = {"the floor": partial(floor, bank)}
    for variant in VARIANTS:
        name = ", ".join(
            f"{key} = {getattr(value, '__name__', value)}"
            for key, value in variant.items()
            if value and key != "target_se"
        )
        contenders[name] = contender(bank, BASE | variant, SIMULEES)
    truth = replace(bank, a=bank.a * 0.9)
    contenders["a true file"] = contender(bank, BASE, SIMULEES, {"file": truth})
    for reality in DEPARTURES:
        name = ", ".join(f"{key} = {value}" for key, value in reality.items() if key != "leak_examinees")
        contenders[name] = contender(bank, BASE, SIMULEES, reality)
    costs = nanoseconds_per_item(contenders)
    print(f"{'':52}{'ns per item':>12}{'/ elr':>8}{'/ floor':>9}")
    for name, cost in costs.items():
        print(f"{name:52}{cost:12.0f}{cost / costs['selector = elr']:8.1f}{cost / costs['the floor']:9.1f}")
    print_cost_of_calibration()


if __name__ == "__main__":
    main()
