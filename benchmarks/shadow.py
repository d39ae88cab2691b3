"""Our plans beside a plain shadow test, which solves an integer program with HiGHS before every item.

    python -m benchmarks.shadow FOLDER [science] [reading] [fatigue]

FOLDER holds the example pools of the R package TestDesign, from its inst/extdata. Both methods select by
maximum information at the EAP, for the same simulees with the same answers.
"""

import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy import optimize, sparse

from benchmarks import machine
from benchmarks.costs import condition_of
from cct.arrays import Floats, Ints
from cct.blueprint.blueprint import NO_SET, Blueprint
from cct.irt import models
from cct.irt.bank import Bank
from cct.simulation.condition import Simulees
from cct.simulation.engine import run_tests
from cct.simulation.fitting import fit
from sweep.design.planned import PlannedCondition

POOLS = {"science": (1000, 30), "reading": (303, 30), "fatigue": (95, 12)}  # items, and test length
SIMULEES = 100
REPEATS = 20  # of our run, so that it is long enough to time
NODES = np.linspace(-6, 6, 241)


class Measured(NamedTuple):
    tests: Ints  # (simulees, length)
    seconds_per_item: float


def study(folder: Path, pool: str) -> dict[str, Any]:
    size, length = POOLS[pool]
    file = {kind: folder / f"{kind}_{pool}_{size}.csv" for kind in ("itempool", "itemattrib", "constraints")}
    test = {"selector": "fi-ability", "cut": 0, "stop": "fixed", "max_items": length}
    return {
        "bank": {"file": file["itempool"], "attributes": file["itemattrib"]},
        "test": test | {"blueprint": file["constraints"]},
    }


def examinees(planned: PlannedCondition, n: int) -> Simulees:
    theta = planned.condition.drawn(0, n).theta
    below = np.cumsum(models.probabilities(planned.bank, theta), axis=0)[:-1]
    answers = (below < np.random.default_rng(0).random(below.shape[1:])).sum(axis=0)
    return Simulees(0, theta, np.minimum(answers, planned.bank.categories - 1))


def ours(planned: PlannedCondition, simulees: Simulees) -> Measured:
    bank, condition = planned.bank, planned.condition
    assert simulees.answers is not None
    outcomes = run_tests(bank, condition, simulees, fitted=fit(bank, condition), keep_paths=True)
    assert outcomes.paths
    assert outcomes.audit
    assert outcomes.audit.is_met.all()
    many = Simulees(0, np.tile(simulees.theta, REPEATS), np.tile(simulees.answers, (REPEATS, 1)))
    start = machine.clock_ns()
    items = run_tests(bank, condition, many, fitted=fit(bank, condition)).length.sum()
    return Measured(
        outcomes.paths.item.reshape(len(simulees), -1), (machine.clock_ns() - start) / 1e9 / items
    )


def shadow(planned: PlannedCondition, simulees: Simulees) -> Measured:
    blueprint, length = planned.condition.blueprint, planned.condition.test.max_items
    assert blueprint
    assert simulees.answers is not None
    rows, starts, row, weight = blueprint.linear
    constraint = optimize.LinearConstraint(
        sparse.csc_array((weight, row, starts), shape=(len(rows), len(starts) - 1)),
        rows.lower + rows.lower_share * length,
        rows.upper + rows.upper_share * length,
    )
    likelihood = models.probabilities(planned.bank, NODES)
    start = machine.clock_ns()
    tests = np.array(
        [
            shadow_test(planned.bank, blueprint, constraint, likelihood, own, length)
            for own in simulees.answers
        ]
    )
    return Measured(tests, (machine.clock_ns() - start) / 1e9 / tests.size)


def shadow_test(
    bank: Bank,
    blueprint: Blueprint,
    constraint: optimize.LinearConstraint,
    likelihood: Floats,
    answers: Ints,
    length: int,
) -> list[int]:
    items, set_of, ranks = len(bank), blueprint.set_of, blueprint.ranks
    low, high = np.zeros(len(ranks)), np.ones(len(ranks))
    posterior, given, current = np.exp(-(NODES**2) / 2), list[int](), NO_SET
    while len(given) < length:
        information = models.information(bank, np.array([np.average(NODES, weights=posterior)]))[0]
        solution = optimize.milp(
            -np.append(information, np.zeros(blueprint.sets)),
            integrality=np.ones(len(ranks), np.int64),
            bounds=optimize.Bounds(low, high),
            constraints=constraint,
        ).x
        assert solution is not None
        due = np.flatnonzero((solution[:items] > 0.5) & (low[:items] == 0))
        due = due[set_of[due] == current] if current in set_of[due] else due
        due = due[ranks[due] == ranks[due].min()]
        given.append(item := int(due[information[due].argmax()]))
        low[item] = 1
        is_out = (ranks[:items] < ranks[item]) | ((set_of == current) & (set_of[item] != current))
        high[:items][is_out & (low[:items] == 0)] = 0
        current, posterior = set_of[item], posterior * likelihood[answers[item], :, item]
    return given


def information_at(theta: Floats, bank: Bank, tests: Ints) -> Floats:
    return np.asarray(np.take_along_axis(models.information(bank, theta), tests, axis=1).sum(axis=1))


def main(folder: Path, pools: list[str]) -> None:
    machine.pin_to_one_core()
    print(machine.describe(["cct-sweep", "numba", "scipy"]))
    print(f"{'pool':10}{'shadow ms':>11}{'our us':>9}{'speed':>8}{'information / shadow':>24}")
    for pool in pools or POOLS:
        planned = condition_of(study(folder, pool))
        simulees = examinees(planned, SIMULEES)
        own, other = ours(planned, simulees), shadow(planned, simulees)
        got, best = (information_at(simulees.theta, planned.bank, one.tests) for one in (own, other))
        ratio = got.sum() / best.sum()
        error = np.std(got - ratio * best, ddof=1) / best.mean() / SIMULEES**0.5
        print(
            f"{pool:10}{other.seconds_per_item * 1e3:11.1f}{own.seconds_per_item * 1e6:9.1f}"
            f"{other.seconds_per_item / own.seconds_per_item:8,.0f}{ratio:13.3f} (SE {error:.3f})",
            flush=True,
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
