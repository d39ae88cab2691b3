"""Holds `sweep tune` against a grid: python -m benchmarks.tuning FOLDER [PROBLEM...]

Each problem's grid of 2,401 designs is run at the default n. Its best design and each seed's winner are then
judged on a large sample of fresh simulees. FOLDER keeps all that work, so a second run only searches again.
"""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import sweep
from sweep.analysis.limits import Limit
from sweep.metrics.summary import EXPECTED
from sweep.papers.catalogue import BUILT_IN_FOLDER
from sweep.tuning.goal import side

LEVELS = 7
LENGTH = EXPECTED["mean_length"]
FRESH_SEED = 10**6  # no search has it; the banks are files, so it changes only the simulees
# Each stage sets aside the designs that are over a limit, or longer than the best, by this many errors.
STAGES, DOUBT = (100_000, 1_000_000), 3.5
LARGER_POOL = {"file": BUILT_IN_FOLDER / "stand-in-pool-266.csv", "scaling": 1.7}
DOCS = Path(__file__).parents[1] / "docs"


class Problem(NamedTuple):
    study: dict[str, Any]
    require: list[str]
    vary: dict[str, list[float]]
    seeds: int = 10


PROBLEMS = {
    "licence": Problem(
        {
            "simulees": {"theta": "normal(0.3, 1)"},
            "bank": {"file": DOCS / "example-bank.csv", "scaling": 1.7},
            "test": {"selector": "fi-bound", "cut": -0.2},
        },
        ["error_rate<=0.06", "false_pass_rate<=0.07"],
        {"alpha": [0.005, 0.4], "beta": [0.005, 0.4], "delta": [0.1, 0.6], "max_items": [20, 80]},
        seeds=40,
    ),
    "confidence interval": Problem(
        {
            "bank": {"file": DOCS / "example-bank.csv", "scaling": 1.7},
            "test": {"selector": "fi-ability", "stop": "ci", "cut": 0.5},
        },
        ["error_rate<=0.07"],
        {"confidence": [0.6, 0.99], "min_items": [1, 13], "max_items": [15, 60], "start_theta": [-1, 2]},
    ),
    "two cuts": Problem(
        {
            "bank": {"file": BUILT_IN_FOLDER / "stand-in-pool-90.csv", "scaling": 1.7},
            "test": {"selector": "elr", "cuts": [-0.6, 0.6]},
        },
        ["error_rate<=0.12", "forced_rate<=0.1"],
        {"alpha": [0.005, 0.4], "delta": [0.1, 0.5], "min_items": [1, 7], "max_items": [10, 60]},
    ),
    # The search's constants were set on those above and on others. These were kept to judge it by.
    "randomesque": Problem(
        {
            "bank": LARGER_POOL,
            "test": {"selector": "fi-ability", "exposure": "randomesque", "cut": -0.4},
        },
        ["error_rate<=0.06"],
        {"alpha": [0.005, 0.4], "delta": [0.1, 0.6], "min_items": [1, 13], "max_items": [15, 75]},
        seeds=40,
    ),
    "harder items": Problem(
        {
            "simulees": {"theta": "skewnormal(1, 1.3, -3)"},
            "bank": LARGER_POOL,
            "reality": {"b_error": 0.1},
            "test": {"selector": "elr", "cut": -0.3},
        },
        ["sensitivity>=0.92", "specificity>=0.93"],
        {"alpha": [0.005, 0.4], "beta": [0.005, 0.4], "delta": [0.1, 0.6], "max_items": [10, 70]},
        seeds=40,
    ),
    "three cuts": Problem(
        {
            "bank": {"file": DOCS / "example-bank.csv", "scaling": 1.7},
            "test": {"selector": "fi-ability", "stop": "ci", "cuts": [-1, 0, 1]},
        },
        ["error_rate<=0.18"],
        {"confidence": [0.5, 0.97], "min_items": [1, 13], "max_items": [15, 60], "start_theta": [-1.5, 1.5]},
        seeds=40,
    ),
}


def levels(low: float, high: float) -> list[float]:
    """Evenly spaced; on a log scale where the range is wide and its values need not be whole."""
    if isinstance(low, int) and low > 0:
        return [round(one) for one in np.linspace(low, high, LEVELS)]
    spaced = np.geomspace if 0 < 4 * low < high else np.linspace
    return [float(f"{one:.3g}") for one in spaced(low, high, LEVELS)]


def judged(problem: Problem, designs: pd.DataFrame, n: int, folder: Path) -> pd.DataFrame:
    """The summary of each of these designs, on fresh simulees."""
    rows = designs[list(problem.vary)].drop_duplicates().to_dict("records")
    factor = {str(number): {"test": row} for number, row in enumerate(rows)}
    study = problem.study | {"seed": FRESH_SEED, "keep": "summary", "factor": {"candidate": factor}}
    return sweep.run(study, folder, workers=0, quiet=True, set={"simulees.n": n}).summary


def meets(problem: Problem, summary: pd.DataFrame, errors: float = 0) -> "pd.Series[bool]":
    """With this many standard errors to spare."""
    within = pd.Series(True, index=summary.index)
    for limit in map(Limit.parse, problem.require):
        name = EXPECTED.get(limit.metric, limit.metric)
        within &= (summary[name] + side(limit) * errors * summary[f"{name}_mcse"]).map(limit.holds)
    return within


def best_of_grid(problem: Problem, folder: Path) -> tuple[pd.DataFrame, int]:
    """The shortest design that truly meets the limits, and the simulees of the grid itself."""
    grid = {f"test.{name}": levels(*ends) for name, ends in problem.vary.items()}
    summary = sweep.run(
        problem.study, folder / "grid", workers=0, quiet=True, set=grid | {"keep": "summary"}
    ).summary
    simulees = int(summary["n"].sum())
    for n in STAGES:
        length, error = summary[LENGTH], summary[f"{LENGTH}_mcse"]
        to_beat = (length + DOUBT * error)[meets(problem, summary, DOUBT)].min()
        rivals = summary[meets(problem, summary, -DOUBT) & (length <= to_beat)]
        summary = judged(problem, rivals, n, folder / "judged")
    return summary[meets(problem, summary)].nsmallest(1, LENGTH), simulees


def winners(problem: Problem, folder: Path) -> pd.DataFrame:
    """A row for each seed that has a winner: its fresh figures, and the simulees that it took."""
    vary = {f"test.{name}": ends for name, ends in problem.vary.items()}
    tables = []
    for seed in range(problem.seeds):
        study = problem.study | {"seed": seed, "tune": {"require": problem.require, "vary": vary}}
        with TemporaryDirectory() as scratch:
            tuning = sweep.tune(study, scratch, workers=0, quiet=True)
        tables.append(tuning.table[tuning.table["confirmed"]].assign(simulees=tuning.simulees))
    found = pd.concat(tables)[[*problem.vary, "simulees"]]
    return found.merge(judged(problem, found, STAGES[-1], folder / "judged"), on=list(problem.vary))


def measure(problem: Problem, folder: Path) -> dict[str, str]:
    best, simulees = best_of_grid(problem, folder)
    found = winners(problem, folder)
    excess = found[LENGTH] / best[LENGTH].iloc[0] - 1
    return {
        "the grid's best": ", ".join(f"{best[name].iloc[0]:.4g}" for name in problem.vary),
        "its mean length": f"{best[LENGTH].iloc[0]:.2f}",
        "seeds with a winner": f"{len(found)} of {problem.seeds}",
        "longer by: median": f"{excess.median():+.1%}",
        "longer by: range": f"{excess.min():+.1%} to {excess.max():+.1%}",
        "within 1%": str((excess <= 0.01).sum()),
        "simulees: median": f"{found['simulees'].median():,.0f}",
        "simulees: most": f"{found['simulees'].max():,}",
        "simulees of the grid": f"{simulees:,}",
        "winners that break a limit": str((~meets(problem, found)).sum()),
    }


if __name__ == "__main__":
    for name in sys.argv[2:] or PROBLEMS:
        print(
            name,
            pd.Series(measure(PROBLEMS[name], Path(sys.argv[1], name))).to_string(),
            "",
            sep="\n",
            flush=True,
        )
