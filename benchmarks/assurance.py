"""Counts false assurances: python -m benchmarks.assurance curtailment|small-files"""

import argparse
from collections.abc import Iterator
from itertools import product
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

import cct
import sweep
from cct.irt.bank import Bank
from cct.settings import BankSettings

BANKS = (
    {"model": "1pl", "size": 300},
    {"model": "3pl", "size": 500, "a": "lognormal(0.38, 0.25)"},
    {"model": "4pl", "size": 200, "a": "lognormal(0.7, 0.4)", "c": 0.3, "upper": 0.93},
    {"model": "grm", "size": 100, "a": "lognormal(0.6, 0.3)"},
)
CUTS_AND_DELTAS = ((-1.5, 0.1), (0, 0.02), (0, 0.4), (0.3, 0.1), (1.5, 0.3), (2, 0.15))
ALPHAS_AND_BETAS = ((0.05, 0.05), (0.01, 0.3), (0.3, 0.02))
FEWEST_CURTAILED = 100

SCREENER = {"model": "grm", "size": 28, "a": "lognormal(1, 0.25)", "b": "normal(1.2, 0.4)", "categories": 5}
EXAMINEES, POPULATION = 750, 100_000
LIMITS = {"sensitivity": 0.9, "specificity": 0.85}
VARY = {"alpha": [0.01, 0.4], "beta": [0.005, 0.3], "delta": [0.1, 0.6]}


def curtailed_decisions() -> Iterator[dict[str, Any]]:
    """For each design and decision: the share of its curtailed tests that the whole test reverses."""
    banks = [BankSettings.parse(settings).generate(1) for settings in BANKS]
    selectors, lengths = ("fi-ability", "fi-bound", "random"), (12, 50)
    for bank, stop, selector, (cut, delta), (alpha, beta), max_items in product(
        banks, ("sprt", "glr"), selectors, CUTS_AND_DELTAS, ALPHAS_AND_BETAS, lengths
    ):
        test: dict[str, Any] = {"stop": stop, "selector": selector, "cut": cut, "delta": delta}
        test |= {"alpha": alpha, "beta": beta, "max_items": max_items, "estimator": "mle"}
        whole = cct.simulate(bank, **test)
        for curtail, decision in product((0.8, 0.95, 0.99), (0, 1)):
            short = cct.simulate(bank, curtail=curtail, **test)
            is_curtailed = (short.length < whole.length) & (short.decision == decision)
            if (n := is_curtailed.sum()) >= FEWEST_CURTAILED:
                changed = np.mean(whole.decision[is_curtailed] != decision)
                errors = (changed - (1 - curtail)) / np.sqrt(curtail * (1 - curtail) / n)
                yield {"stop": stop, "curtail": curtail, "changed": changed, "errors_over": errors}


def answers_of(bank: Bank, examinees: int, seed: int) -> pd.DataFrame:
    random = np.random.default_rng(seed)
    below = cct.probabilities(bank, random.normal(size=examinees)).cumsum(axis=0)[:-1]
    return pd.DataFrame((random.random((examinees, len(bank))) > below).sum(axis=0), columns=bank.ids)


def searches_on_small_files(files: int) -> Iterator[dict[str, Any]]:
    """Each file is a sample of one population, on which its winner is then judged."""
    bank = BankSettings.parse(SCREENER).generate(0)
    test = {"selector": "fi-bound", "cut": 1.0, "min_items": 2, "max_items": 12}
    goal = {"require": [f"{name}>={bound}" for name, bound in LIMITS.items()], "vary": {"test": VARY}}
    winners = {}
    for seed in range(files):
        study = {"bank": SCREENER, "simulees": {"file": answers_of(bank, EXAMINEES, seed), "first_score": 0}}
        with TemporaryDirectory() as folder:
            table = sweep.tune(study | {"test": test, "tune": goal}, folder, workers=0, quiet=True).table
        if table["confirmed"][0]:
            winners[str(seed)] = {f"test.{name}": table[name][0] for name in VARY}
    study = {"bank": SCREENER, "simulees": {"file": answers_of(bank, POPULATION, files), "first_score": 0}}
    with TemporaryDirectory() as folder:
        for number, settings in winners.items():
            row = sweep.run(
                study | {"test": test}, f"{folder}/{number}", workers=0, quiet=True, set=settings
            ).summary.iloc[0]
            yield {
                "mean_length": row["mean_length"],
                "breaks": any(row[name] < LIMITS[name] for name in LIMITS),
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=("curtailment", "small-files"))
    parser.add_argument("--files", type=int, default=200)
    arguments = parser.parse_args()
    if arguments.what == "curtailment":
        cases = pd.DataFrame(curtailed_decisions()).groupby(["stop", "curtail"])
        print(cases.agg({"changed": ["count", "median", "max"], "errors_over": "max"}).round(4))
    else:
        winners = pd.DataFrame(searches_on_small_files(arguments.files))
        print(f"{len(winners)} of {arguments.files} files gave a winner.")
        print(f"{winners['breaks'].sum()} of those break a limit in the population.")
        print(winners["mean_length"].describe().round(2))


if __name__ == "__main__":
    main()
