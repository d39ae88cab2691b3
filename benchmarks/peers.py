"""Time the simulator beside ``mirt`` and ``catsim``, on one core.

    pip install -e '.[peers]'
    python -m benchmarks.peers

Each gives 50 items from one 2PL bank of 750 to N(0, 1) simulees, choosing by maximum information at the
current estimate. Slower simulators get fewer simulees, so times are per administered item. The last table
gives the CPU that each needs for one standard error of the error rate at a cut.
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
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import tomli_w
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
TEST: dict[str, Any] = {"selector": "fi-ability", "cut": 0, "stop": "fixed", "max_items": TEST_LENGTH}
COMMAND, COMMAND_SIMULEES = "cct, EAP, by sweep run", 5_000_000
TARGET_SE = 0.0001
SPREAD_SEEDS = 800  # so that the variance is known to 5%
FIRST_GUESS = 10_000  # of the simulees that we need

Floats = NDArray[np.float64]


class ItemParameters(NamedTuple):
    a: Floats
    b: Floats
    bank: cct.Bank  # the same items; like the arrays, it is made before the clock starts


class Outcome(NamedTuple):
    length: ArrayLike
    theta_hat: ArrayLike
    theta: Floats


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


def cct_outcomes(items: ItemParameters, n: int, seed: int, estimator: str = "eap") -> cct.Outcomes:
    """It draws thetas of its own, and so computes p_wrong and the controls too."""
    return cct.simulate(items.bank, n, seed=seed, estimator=estimator, **TEST)


def simulate_cct(items: ItemParameters, theta: Floats, seed: int, *, estimator: str) -> Outcome:
    out = cct_outcomes(items, len(theta), seed, estimator)
    return Outcome(out.length, out.theta_hat, out.theta)


def command_seconds(items: ItemParameters, n: int, seed: int) -> float:
    """The CPU of a whole `sweep run`, from its start to its tables, with a row for each simulee."""
    with TemporaryDirectory() as scratch:
        bank, study = Path(scratch, "bank.csv"), Path(scratch, "study.toml")
        np.savetxt(bank, np.column_stack([items.a, items.b]), delimiter=",", header="a,b", comments="")
        tables = {
            "simulees": {"n": n},
            "bank": {"file": bank.name, "scaling": 1},
            "test": TEST,
        }
        study.write_text(tomli_w.dumps({"seed": seed, **tables}), "utf-8")
        return machine.cpu_seconds(
            [sys.executable, "-m", "sweep", "run", study, "--out", Path(scratch, "out")]
        )


def simulate_mirt(items: ItemParameters, theta: Floats, seed: int) -> Outcome:
    """As its users call it: this adds a Python object per simulee to the Rust core."""
    model = TwoParameterLogistic(BANK_SIZE).set_parameters(discrimination=items.a, difficulty=items.b)
    model._is_fitted = True
    engine = CATEngine(model, min_items=TEST_LENGTH, max_items=TEST_LENGTH, seed=seed)
    assert engine._can_use_rust_simulation(), "mirt would fall back to Python"
    results = engine.run_batch_simulation(theta)
    return Outcome([one.n_items_administered for one in results], [one.theta for one in results], theta)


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
    return Outcome(length, theta_hat, theta)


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
    return Outcome([len(path) for path in simulator.administered_items], simulator.latest_estimations, theta)


# mirt's default of 21 nodes is too coarse for a 50-item posterior, which shows in its RMSE. It is also
# the faster setting, so ratios are taken against it; 61 nodes show the cost of a comparable estimate.
MIRT = Contender("mirt, EAP", simulate_mirt, 1_000)
MIRT_CORE = Contender("its Rust core alone", partial(simulate_mirt_core, nodes=21), 1_000)
CONTENDERS = (
    # A long run takes about as much time as mirt's; a short one is a study's usual condition.
    *(
        Contender(
            f"cct, {name.upper()}{', new bank' * is_new}", partial(simulate_cct, estimator=name), n, is_new
        )
        for name in ("eap", "mle")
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

    start = machine.clock_ns()
    outcome = contender.simulate(items, theta, seed)
    elapsed = machine.clock_ns() - start

    assert np.array_equal(outcome.length, np.full(theta.size, TEST_LENGTH)), (
        f"{contender.label} did not give every simulee {TEST_LENGTH} items"
    )
    errors = np.asarray(outcome.theta_hat) - outcome.theta
    return Measurement(elapsed / (theta.size * TEST_LENGTH), float(np.mean(errors**2)))


def measure_all(
    items: ItemParameters, contenders: Sequence[Contender], sizes: Sequence[int]
) -> tuple[dict[Contender, list[Measurement]], dict[int, float]]:
    """With the command's nanoseconds per item at each of these sizes."""
    measurements: dict[Contender, list[Measurement]] = {contender: [] for contender in contenders}
    commands: dict[int, list[float]] = {n: [] for n in sizes}
    # Interleaved, so that a slow spell of the machine falls on every contender alike.
    for seed in range(REPEATS):
        for contender in contenders:
            measurements[contender].append(measure(contender, items, seed))
        for n in sizes if seed % 3 == 1 else ():
            commands[n].append(command_seconds(items, n, seed) * 1e9 / (n * TEST_LENGTH))
    return measurements, {n: statistics.median(own) for n, own in commands.items()}


def median_ns(runs: list[Measurement]) -> float:
    return statistics.median(run.ns_per_item for run in runs)


def print_table(measurements: dict[Contender, list[Measurement]], command_ns: float) -> None:
    mirt, core = (median_ns(measurements[one]) for one in (MIRT, MIRT_CORE))

    def row(label: str, simulees: int, ns: float) -> str:
        return f"{label:28}{simulees:>10,}{ns:>13,.0f}{mirt / ns:>14.3f}{core / ns:>12.3f}"

    print(f"{'':28}{'simulees':>10}{'ns per item':>13}{'speed / mirt':>14}{'/ its core':>12}{'RMSE':>8}")
    print(row(COMMAND, COMMAND_SIMULEES, command_ns))
    for contender, runs in measurements.items():
        rmse = statistics.fmean(run.mean_squared_error for run in runs) ** 0.5
        print(f"{row(contender.label, contender.simulees, median_ns(runs))}{rmse:>8.3f}")
    print(f"\nMedian CPU time of {REPEATS} repeats, each with new simulees; RMSE of theta over all repeats.")
    print("'new bank' includes building the tables for another bank from the same distribution.")


def simulees_needed(items: ItemParameters) -> tuple[int, int]:
    """By a count of independent simulees, whose variance is p (1 - p); and by our real spread over seeds.

    Our gain grows with the simulees, so the spread is measured again, on other seeds, at the first answer.
    """
    n = FIRST_GUESS
    for seeds in (range(SPREAD_SEEDS), range(SPREAD_SEEDS, 2 * SPREAD_SEEDS)):
        rates = [cct_outcomes(items, n, seed).expected_error_rate.value for seed in seeds]
        n = round(n * statistics.variance(rates) / TARGET_SE**2)
    # Our error rate, as the coarse nodes of mirt raise its own, and would count against it twice.
    rate = statistics.fmean(rates)
    return round(rate * (1 - rate) / TARGET_SE**2), n


def simulate_to_estimate(items: ItemParameters, theta: Floats, seed: int) -> Outcome:
    out = cct_outcomes(items, len(theta), seed)
    assert 0 <= out.expected_error_rate.value <= 1
    return Outcome(out.length, out.theta_hat, out.theta)


def print_cost_of_precision(rows: Sequence[tuple[str, int, float]]) -> None:
    """Each row has a label, its simulees and its nanoseconds per item. The first is mirt's."""
    print(f"\nTo a standard error of {TARGET_SE} in the error rate:")
    print(f"{'':28}{'simulees':>10}{'CPU seconds':>13}{'speed / mirt':>14}")
    seconds = [simulees * TEST_LENGTH * ns / 1e9 for _, simulees, ns in rows]
    for (label, simulees, _), own in zip(rows, seconds, strict=True):
        print(f"{label:28}{simulees:>10,}{own:>13,.3f}{seconds[0] / own:>14.0f}")


def main() -> None:
    pinned = machine.pin_to_one_core()
    print(machine.describe(["cct-sweep", "numpy", "numba", "mirt", "catsim"]))
    print(f"Work:     2PL bank of {BANK_SIZE}, maximum information, {TEST_LENGTH} items per simulee")
    print(f"Threads:  one, {'pinned to one core' if pinned else 'not pinned to a core'}\n", flush=True)
    items = draw_items(np.random.default_rng(0))
    counted, expected = simulees_needed(items)
    to_estimate = [
        Contender("cct, with its estimate", simulate_to_estimate, expected),
        Contender("the same on a new bank", simulate_to_estimate, expected, new_bank=True),
    ]
    measurements, command_ns = measure_all(items, [*CONTENDERS, *to_estimate], (COMMAND_SIMULEES, expected))
    print_table(
        {contender: measurements[contender] for contender in CONTENDERS}, command_ns[COMMAND_SIMULEES]
    )
    print_cost_of_precision(
        [
            (MIRT.label, counted, median_ns(measurements[MIRT])),
            *((ours.label, expected, median_ns(measurements[ours])) for ours in to_estimate),
            (COMMAND, expected, command_ns[expected]),
        ]
    )
    print(f"\nThe estimator alone gives a factor of {counted / expected:.0f}.")


if __name__ == "__main__":
    main()
