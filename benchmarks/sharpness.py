"""Holds the `expected_` columns against exact values: python -m benchmarks.sharpness [DESIGNS]

The designs are the seeded random ones of tests/exact.py. Each is simulated under many seeds at each size.
"""

import sys
from collections.abc import Iterator

import numpy as np
import pandas as pd

from sweep.metrics.summary import EXPECTED
from tests.exact import COLUMNS, estimates, exact_results, is_covered, random_design

SEEDS = {100: 1000, 1000: 1000, 10_000: 400, 1_000_000: 20}  # by n
FEW_ERRORS = 20  # simulees who are expected to be wrongly classed; with fewer, few are near the cut


def rows(number: int) -> Iterator[dict[str, object]]:
    """One design's figures, for each size and each column that its simulees can differ in."""
    design = random_design(number)
    exact = exact_results(design)
    for n, seeds in SEEDS.items():
        found = estimates(design, n, range(seeds))
        for column in COLUMNS:
            misses, se = found[EXPECTED[column]] - exact[column], found[f"{EXPECTED[column]}_mcse"]
            if not (np.ptp(found[column]) and exact[column]):
                continue
            before = found["p_wrong" if column == "error_rate" else column] - exact[column]
            yield {
                "design": number,
                "column": column,
                "n": n,
                "few near": n * exact["error_rate"] < FEW_ERRORS,
                "bias": misses.mean() / np.sqrt(np.square(se).mean()),
                "covered": is_covered(design, found, column, n, exact[column]).mean(),
                "gain": np.square(before).mean() / np.square(misses).mean(),
            }


def summed_up(figures: pd.DataFrame) -> "pd.Series[float]":
    """Of one size. The bias is in stated standard errors, and the mean of its seeds adds noise of its own."""
    noise = 1 / SEEDS[figures.name[0]]
    return pd.Series(
        {
            "cases": len(figures),
            "bias: RMS less noise": max(np.square(figures["bias"]).mean() - noise, 0) ** 0.5,
            "largest": figures["bias"].abs().max(),
            "noise": noise**0.5,
            "covered: mean": figures["covered"].mean(),
            "lowest": figures["covered"].min(),
            "under 93%": (figures["covered"] < 0.93).sum(),
            "over 97%": (figures["covered"] > 0.97).sum(),
            "least gain": figures["gain"].min(),
            "median gain in errors": figures.query("column == 'error_rate'")["gain"].median(),
            "in length": figures.query("column == 'mean_length'")["gain"].median(),
        }
    )


if __name__ == "__main__":
    designs = range(int(sys.argv[1]) if len(sys.argv) > 1 else 28)
    table = pd.DataFrame(row for number in designs for row in rows(number))
    print(table.groupby(["n", "few near"]).apply(summed_up).round(3).T.to_string())
    print("\nA gain is a ratio of mean squared errors: of the plain mean of p_wrong, or else of the count.")
