"""Simulated results against those that cacIRT and irtQ compute without simulation.

Their values have no sampling error, so each of ours must lie within four of its own standard errors. A sound
simulator fails one of these 30 or so comparisons at about one seed in 500.
"""

import numpy as np
import pandas as pd
import pytest
from scipy import special, stats

import cct
import sweep
from tests.studies import FIXTURES, run

CACIRT, IRTQ = FIXTURES / "cacIRT", FIXTURES / "irtQ-reval"
ERRORS = 4
SIMULEES = 200_000


def by_lee(bank, cuts):
    expected = pd.read_csv(CACIRT / "expected.csv", dtype={"cuts": str})
    return expected.set_index(["bank", "method", "cuts"]).loc[(bank, "Lee", cuts)]


def binomial_error(share, n):
    return np.sqrt(share * (1 - share) / n)


@pytest.mark.parametrize(
    ("name", "cuts"), [("-0.2", {"cut": -0.2}), ("1", {"cut": 1}), ("-0.6;0.7", {"cuts": [-0.6, 0.7]})]
)
def test_a_rasch_form_is_as_accurate_and_consistent_as_cacirt_says(name, cuts, out):
    study = {
        "keep": "summary",
        "simulees": {"n": SIMULEES, "theta": "normal(0.3, 1)", "attempts": 2},
        "bank": {"file": CACIRT / "rasch.csv", "scaling": 1.7},
        "test": {
            "selector": "form",
            "form": CACIRT / "form.csv",
            "max_items": 30,
            "estimator": "mle",
            **cuts,
        },
    }
    ours, theirs = run(study, out).summary.iloc[0], by_lee("rasch", name)
    for column, share in (("error_rate", 1 - theirs["accuracy"]), ("consistency", theirs["consistency"])):
        error = ours[f"{column}_mcse"]
        assert error < binomial_error(share, SIMULEES)  # thetas are spread evenly, which can only help
        assert ours[column] == pytest.approx(share, abs=ERRORS * error), column


def test_sums_of_3pl_answers_are_as_accurate_and_consistent_as_cacirt_says():
    items, n = pd.read_csv(CACIRT / "3pl.csv"), 50_000
    bank = sweep.read_bank(CACIRT / "3pl.csv", scaling=1.7).bank
    test = {"selector": "random", "stop": "fixed", "max_items": 30, "cut": 0}
    first = cct.simulate(bank, n, theta="normal(0.3, 1)", attempts=2, paths=True, **test)
    scores = [
        np.bincount(attempt.paths.simulee, attempt.paths.response) for attempt in (first, *first.retakes)
    ]
    for cut in (-0.2, 1):
        chances = items["c"] + (1 - items["c"]) * special.expit(1.7 * items["a"] * (cut - items["b"]))
        passes, passes_again = (score >= chances.sum() for score in scores)
        theirs = by_lee("3pl", str(cut))
        for column, other in (("accuracy", first.theta >= cut), ("consistency", passes_again)):
            margin = ERRORS * binomial_error(theirs[column], n)
            assert (passes == other).mean() == pytest.approx(theirs[column], abs=margin), (cut, column)


def test_a_multistage_test_estimates_and_passes_as_irtq_says(out):
    panel = {"selector": "multistage", "panel": IRTQ / "panel.csv", "route_cuts": "-0.5, 0.5; -0.3, 0.8"}
    study = {
        "keep": "simulees",
        "simulees": {"n": SIMULEES, "theta": "grid(-1, 1, 0.5)"},
        "bank": {"file": IRTQ / "bank.csv", "scaling": 1.7},
        "test": {**panel, "max_items": 18, "estimator": "mle", "cut": 0.2},
    }
    results, expected = run(study, out), pd.read_csv(IRTQ / "expected.csv")
    points, estimates = results.conditional.to_dict("records"), results.simulees.groupby("theta")["theta_hat"]
    for ours, theirs, (theta, at_theta) in zip(points, expected.to_dict("records"), estimates, strict=True):
        n = ours["n"]
        assert theta == theirs["theta"]
        assert ours["bias"] == pytest.approx(theirs["bias"], abs=ERRORS * theirs["csem"] / np.sqrt(n)), theta
        rmse = np.hypot(theirs["bias"], theirs["csem"])
        assert ours["rmse"] == pytest.approx(rmse, abs=ERRORS * ours["rmse_mcse"]), theta
        assert ours["csem"] == pytest.approx(theirs["csem"], abs=ERRORS * ours["csem_mcse"]), theta
        assert ours["csem_mcse"] < 0.01 * theirs["csem"]
        squares = np.square(at_theta - at_theta.mean())
        assert at_theta.var() == pytest.approx(theirs["sigma2"], abs=ERRORS * squares.sem()), theta
        # Passes at the lowest theta are too few for a normal approximation.
        fewest, most = stats.binom.interval(1 - 2 * stats.norm.sf(ERRORS), n, theirs["pass_at_0.2"])
        assert fewest <= round(ours["pass_rate"] * n) <= most, theta
