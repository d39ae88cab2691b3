"""Time the simulator beside ``mirt`` and ``catsim``, on one core.

    pip install -e '.[peers]'
    python -m benchmarks.peers

Each gives 50 items from one 2PL bank of 750 to N(0, 1) simulees, choosing by maximum information at the
current estimate. Slower simulators get fewer simulees, so times are per administered item.
"""

import os

# Thread pools read their size when their library is loaded.
os.environ["RAYON_NUM_THREADS"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["OPENBLAS_NUM_THREADS"] = "1"
os.environ["MKL_NUM_THREADS"] = "1"
os.environ["VECLIB_MAXIMUM_THREADS"] = "1"
os.environ["NUMBA_NUM_THREADS"] = "1"
os.environ["NUMEXPR_NUM_THREADS"] = "1"

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

import cct
from benchmarks import machine

try:
    from catsim import ItemBank
    from catsim.estimation import NumericalSearchEstimator
    from catsim.initialization import FixedPointInitializer
    from catsim.selection import MaxInfoSelector
    from catsim.simulation import Simulator
    from catsim.stopping import TestLengthStopper
    from mirt.backends.rust.cat import cat_simulate_batch
    from mirt.cat import CATEngine
    from mirt.estimation.quadrature import GaussHermiteQuadrature
    from mirt.models import TwoParameterLogistic
except ModuleNotFoundError as error:
    sys.exit(f"{error}. Install the peers with: pip install -e '.[peers]'")

BANK_SIZE = 750
TEST_LENGTH = 50
REPEATS = 9

Floats = NDArray[np.float64]


class ItemParameters(NamedTuple):
    a: Floats
    b: Floats
    bank: cct.Bank  # the same items; like the arrays, it is made before the clock starts


class Outcome(NamedTuple):
    length: ArrayLike
    theta_hat: ArrayLike


class Contender(NamedTuple):
    label: str
    simulate: Callable[[ItemParameters, Floats, int], Outcome]
    simulees: int
    new_bank: bool = False


class Measurement(NamedTuple):
    ns_per_item: float
    mean_squared_error: float


def draw_items(rng: np.random.Generator) -> ItemParameters:
    a, b = rng.lognormal(0.38, 0.25, BANK_SIZE), rng.uniform(-4, 4, BANK_SIZE)
    return ItemParameters(a, b, cct.Bank.of(cct.Item("2pl", *pair) for pair in zip(a, b, strict=True)))


def simulate_cct(
    items: ItemParameters, theta: Floats, seed: int, *, estimator: Literal["eap", "mle"]
) -> Outcome:
    out = cct.simulate(
        items.bank,
        theta=theta,
        seed=seed,
        selector="fi-ability",
        estimator=estimator,
        cut=0,
        min_items=TEST_LENGTH,
        max_items=TEST_LENGTH,
    )
    return Outcome(out.length, out.theta_hat)


def simulate_mirt(items: ItemParameters, theta: Floats, seed: int) -> Outcome:
    """As its users call it: this adds a Python object per simulee to the Rust core."""
    model = TwoParameterLogistic(BANK_SIZE).set_parameters(discrimination=items.a, difficulty=items.b)
    model._is_fitted = True
    engine = CATEngine(model, min_items=TEST_LENGTH, max_items=TEST_LENGTH, seed=seed)
    assert engine._can_use_rust_simulation(), "mirt would fall back to Python"
    results = engine.run_batch_simulation(theta)
    return Outcome([one.n_items_administered for one in results], [one.theta for one in results])


def simulate_mirt_core(items: ItemParameters, theta: Floats, seed: int, *, nodes: int) -> Outcome:
    quadrature = GaussHermiteQuadrature(nodes, n_dimensions=1)
    out = cat_simulate_batch(
        theta,
        items.a,
        items.b,
        quadrature.nodes.ravel(),
        quadrature.weights.ravel(),
        se_threshold=0.3,  # required, but without effect on a test of fixed length
        min_items=TEST_LENGTH,
        max_items=TEST_LENGTH,
        n_replications=1,
        seed=seed,
    )
    assert out is not None, "mirt's Rust extension is missing or switched off"
    theta_hat, _, length, _ = out
    return Outcome(length, theta_hat)


def simulate_catsim(items: ItemParameters, theta: Floats, seed: int) -> Outcome:
    with redirect_stdout(StringIO()):  # catsim prints a blank line for a valid bank
        bank = ItemBank(np.column_stack([items.a, items.b, np.zeros(BANK_SIZE), np.ones(BANK_SIZE)]))
    simulator = Simulator(bank, theta, seed=seed)
    simulator.simulate(
        FixedPointInitializer(0.0),
        MaxInfoSelector(),
        NumericalSearchEstimator(),
        TestLengthStopper(min_items=TEST_LENGTH, max_items=TEST_LENGTH),
    )
    return Outcome([len(path) for path in simulator.administered_items], simulator.latest_estimations)


# mirt's default of 21 nodes is too coarse for a 50-item posterior, which shows in its RMSE. It is also
# the faster setting, so ratios are taken against it; 61 nodes show the cost of a comparable estimate.
ESTIMATORS: tuple[Literal["eap", "mle"], ...] = ("eap", "mle")
MIRT = Contender("mirt, EAP", simulate_mirt, 1_000)
MIRT_CORE = Contender("its Rust core alone", partial(simulate_mirt_core, nodes=21), 1_000)
CONTENDERS = (
    # A long run takes about as much time as mirt's; a short one is a study's usual condition.
    *(
        Contender(
            f"cct, {name.upper()}{', new bank' * is_new}", partial(simulate_cct, estimator=name), n, is_new
        )
        for name in ESTIMATORS
        for n, is_new in ((100_000, False), (10_000, False), (10_000, True))
    ),
    MIRT,
    MIRT_CORE,
    Contender("its Rust core, 61 nodes", partial(simulate_mirt_core, nodes=61), 1_000),
    Contender("catsim, MLE (it has no EAP)", simulate_catsim, 10),
)


def measure(contender: Contender, shared_items: ItemParameters, seed: int) -> Measurement:
    theta = np.random.default_rng([1, seed]).standard_normal(contender.simulees)
    # Untimed: compiles, and restores the shared bank's tables if another bank has displaced them.
    contender.simulate(shared_items, theta[:2], seed)
    # Tables are cached by the bank's content, and no cache can have seen an unseeded bank.
    items = draw_items(np.random.default_rng()) if contender.new_bank else shared_items

    start = time.perf_counter_ns()
    outcome = contender.simulate(items, theta, seed)
    elapsed = time.perf_counter_ns() - start

    assert np.array_equal(outcome.length, np.full(theta.size, TEST_LENGTH)), (
        f"{contender.label} did not give every simulee {TEST_LENGTH} items"
    )
    errors = np.asarray(outcome.theta_hat) - theta
    return Measurement(elapsed / (theta.size * TEST_LENGTH), float(np.mean(errors**2)))


def measure_all(contenders: Sequence[Contender]) -> dict[Contender, list[Measurement]]:
    items = draw_items(np.random.default_rng(0))
    measurements: dict[Contender, list[Measurement]] = {contender: [] for contender in contenders}
    # Interleaved, so that a slow spell of the machine falls on every contender alike.
    for seed in range(REPEATS):
        for contender in contenders:
            measurements[contender].append(measure(contender, items, seed))
    return measurements


def print_table(measurements: dict[Contender, list[Measurement]]) -> None:
    mirt, core = (
        statistics.median(run.ns_per_item for run in measurements[one]) for one in (MIRT, MIRT_CORE)
    )
    print(f"{'':28}{'simulees':>10}{'ns per item':>13}{'speed / mirt':>14}{'/ its core':>12}{'RMSE':>8}")
    for contender, runs in measurements.items():
        ns_per_item = statistics.median(run.ns_per_item for run in runs)
        rmse = statistics.fmean(run.mean_squared_error for run in runs) ** 0.5
        print(
            f"{contender.label:28}{contender.simulees:>10,}{ns_per_item:>13,.0f}"
            f"{mirt / ns_per_item:>14.3f}{core / ns_per_item:>12.3f}{rmse:>8.3f}"
        )
    print(f"\nMedian time of {REPEATS} repeats, each with new simulees; RMSE of theta over all repeats.")
    print("'new bank' includes building the tables for another bank from the same distribution.")


def main() -> None:
    pinned = machine.pin_to_one_core()
    print(machine.describe(["cct-sweep", "numpy", "numba", "mirt", "catsim"]))
    print(f"Work:     2PL bank of {BANK_SIZE}, maximum information, {TEST_LENGTH} items per simulee")
    print(f"Threads:  one, {'pinned to one core' if pinned else 'not pinned to a core'}\n", flush=True)
    print_table(measure_all(CONTENDERS))


if __name__ == "__main__":
    main()
