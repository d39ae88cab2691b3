"""The `expected_` columns, held against exact values, long counts and a plain regression."""

from functools import cache

import numpy as np
import pandas as pd
import pytest

import cct
import sweep
from cct.distributions import Distribution
from cct.kernel.structs import FOLDS, FRACTION, GROUPS
from cct.settings import TestSettings as Settings
from cct.simulation import regression
from cct.simulation.condition import Condition, joined_bins
from cct.simulation.engine import run_tests
from cct.simulation.tally import Tally
from cct.simulation.terms import MEAN_FRACTION, TermSums
from cct.tabulation import class_nodes
from sweep.metrics.summary import EXPECTED, METRICS
from tests.exact import COLUMNS, Design, estimates, exact_results, is_covered, random_design
from tests.random_banks import generator, product_bank, random_bank
from tests.reference import Bank, Item
from tests.studies import run

DESIGNS = range(14)  # they hold every model and departure, two cuts, forms, and cuts of 3 and -3
ADAPTIVE = {"selector": "elr", "cut": 0.3, "delta": 0.25, "min_items": 3, "max_items": 25}


@cache
def exactly(number):
    design = random_design(number)
    return design, exact_results(design)


@cache
def bank():
    return product_bank(random_bank(generator("expected"), "3pl", size=120))


@pytest.mark.parametrize("number", DESIGNS)
def test_each_column_has_the_exact_value(number):
    design, exact = exactly(number)
    found = estimates(design, 100_000, [0])
    for counted, twin in EXPECTED.items():
        (value,), (se,) = found[twin], found[f"{twin}_mcse"]
        assert value == pytest.approx(exact[counted], abs=4 * se + 1e-9, nan_ok=True), twin
    assert found["expected_error_rate_mcse"] < found["error_rate_mcse"] / 1.5


@pytest.mark.parametrize(("n", "least_gain"), [(100, 2), (1500, 8)])
def test_intervals_cover_and_estimates_are_unbiased_and_never_worse(n, least_gain):
    covered, gains = [], []
    for design, exact in map(exactly, DESIGNS[:10]):
        found = estimates(design, n, range(100))
        for column in (name for name in COLUMNS if np.ptp(found[name]) and exact[name]):
            misses, se = found[EXPECTED[column]] - exact[column], found[f"{EXPECTED[column]}_mcse"]
            assert abs(misses.mean()) < np.sqrt(np.square(se).mean()) / 3, (design.test, column)
            before = found["p_wrong" if column == "error_rate" else column] - exact[column]
            gains.append(np.square(before).mean() / np.square(misses).mean())
            if n * exact["error_rate"] > 10:  # with fewer near the cut, intervals may cover more
                covered.append(is_covered(design, found, column, n, exact[column]).mean())
    assert 0.93 < np.mean(covered) < 0.97
    assert min(gains) > 0.9  # which is the noise of a hundred seeds
    assert np.median(gains) > least_gain


@pytest.mark.parametrize("number", [0, 1, 8])
def test_the_tiniest_errors_still_cover_the_bias(number):
    """So short a test has fewer paths than controls. Its error is that of the arithmetic alone."""
    design = random_design(number)
    design = design._replace(test=design.test | {"min_items": 1, "max_items": 2}, aberrance={})
    exact, found = exact_results(design), estimates(design, 1_000_000, [0])
    (value,), (se,) = found["expected_error_rate"], found["expected_error_rate_mcse"]
    assert abs(value - exact["error_rate"]) < se / 3 < 1e-5 * exact["error_rate"]


def test_rounding_is_right_on_average_where_most_simulees_answer_alike():
    settings = {"selector": "fi-bound", "cut": 2.5, "stop": "fixed", "max_items": 2}
    out = cct.simulate(bank(), 200_000, **settings)
    summed = out.terms.group_terms[:, 1:3].sum()
    assert abs(summed - out.p_wrong.sum() * FRACTION) < 2 * len(out.p_wrong) ** 0.5


@pytest.mark.parametrize(
    "arguments",
    [
        {"reality": {"leak_share": 0.2, "leak_examinees": 0.4}},
        {"reality": {"leak_share": 0.3, "leak_correct": 0.7, "careless": 0.1, "b_error": "normal(0.2, 0.4)"}},
        {"reality": {"calibration_n": 100}, "exposure": "randomesque", "pretest_items": 2},
        {"cut": None, "cuts": [-1, 0, 0.4, 1.5], "theta": "skewnormal(-1, 1.5, 4)", "delta": 0.15},
    ],
    ids=["some know a leak", "all at once", "calibration error", "four cuts"],
)
def test_a_long_test_agrees_with_a_long_count(arguments):
    settings = {name: value for name, value in (ADAPTIVE | arguments).items() if value is not None}
    sharp, out = (cct.simulate(bank(), n, **settings) for n in (20_000, 200_000))
    counts = {"error_rate": out.decision != out.true_class, "mean_length": out.length}
    for name, values in counts.items():
        (value, se), of_count = getattr(sharp, EXPECTED[name]), values.std() / len(values) ** 0.5
        assert value == pytest.approx(values.mean(), abs=3.5 * np.hypot(se, of_count)), name
        assert se < values.std() / len(sharp.length) ** 0.5 / 1.5, name


def test_the_rates_at_each_cut_are_those_of_that_cut(out):
    items = pd.DataFrame({"a": np.linspace(1, 2, 30).round(3), "b": np.arange(30) * 7 % 30 / 10 - 1.5})
    test = {"selector": "fi-ability", "cuts": [-0.8, 0.1, 0.5], "stop": "fixed", "max_items": 8}
    study = {
        "keep": "summary",
        "simulees": {"n": 100_000},
        "bank": {"file": items, "scaling": 1.7},
        "test": test,
    }
    rows = run(study, out).by_cut
    for counted, twin in EXPECTED.items():
        if counted in rows:
            errors = rows[f"{counted}_mcse"]
            assert ((rows[twin] - rows[counted]).abs() < 3.5 * errors).all(), twin
            assert (rows[f"{twin}_mcse"] < errors / 1.5).all(), twin
    assert "expected_sensitivity" in rows


@pytest.mark.parametrize("n", [1, 2, 7, 100, 2000])
@pytest.mark.parametrize("cut", [-4.0, -3.0, 0.0, 3.0])
def test_no_column_leaves_its_range(cut, n):
    items = random_bank(generator("range"), "2pl", size=40)
    found = estimates(Design(items, items, ADAPTIVE | {"cut": cut}, "normal(0, 1)", {}), n, range(10))
    for counted, twin in EXPECTED.items():
        low, high = (0, 1) if METRICS[twin].share_of else (3, 25 if counted == "mean_length" else 525)
        assert (np.isnan(found[twin]) == np.isnan(found[counted])).all(), twin
        assert not ((found[twin] < low) | (found[twin] > high)).any(), twin
        assert np.isnan(found[f"{twin}_mcse"]).all() if n == 1 else not np.isinf(found[f"{twin}_mcse"]).any()


def test_a_fixed_length_is_exact():
    out = cct.simulate(bank(), 3000, selector="fi-ability", cut=0, stop="fixed", max_items=9, pretest_items=2)
    assert out.expected_mean_length == (9, 0)


def test_precision_is_reached_from_far_fewer_simulees(out):
    def needed(prefix):
        targets = {f"{prefix}mean_length": 0.05, f"{prefix}error_rate": 0.002}
        simulees, test = {"n": 100, "precision": targets}, ADAPTIVE | {"selector": "fi-bound"}
        study = {"keep": "summary", "simulees": simulees, "bank": {"model": "2pl", "size": 100}, "test": test}
        row = sweep.run(study, out, workers=0, quiet=True).summary.iloc[0]
        assert all(row[f"{name}_mcse"] <= target for name, target in targets.items())
        return row["n"]

    assert needed("expected_") < needed("") / 8


@cache
def one_by_one():
    """The outcomes of 700 simulees together, and each one's terms from a simulation of that one alone."""
    test = Settings.parse(ADAPTIVE)
    condition = Condition("", 3, 1, Distribution.parse("normal(0, 1)"), False, test)
    together, *alone = (
        run_tests(bank().checked(), condition, condition.drawn(*ends), fitted={})
        for ends in [(0, 700), *((first, first + 1) for first in range(700))]
    )
    merged = Tally.merged(Tally.of(outcomes, test) for outcomes in alone)
    return together, np.array([outcomes.terms.group_terms.sum(axis=0) for outcomes in alone]), merged


def test_the_sums_are_those_of_the_simulees_terms_however_they_are_split():
    out, terms, merged = one_by_one()
    for name, part in out.terms._asdict().items():
        np.testing.assert_array_equal(getattr(merged, name), part.ravel(), name)
    np.testing.assert_array_equal(terms[:, 0], out.length)
    by_decision = out.p_wrong[:, None] * (out.decision[:, None] == [1, 0])
    np.testing.assert_allclose(terms[:, 1:3], by_decision * FRACTION, rtol=0, atol=1)
    for fold in range(FOLDS):
        exact = (terms[fold::FOLDS].T.astype(object) @ terms[fold::FOLDS])[np.tril_indices(terms.shape[1])]
        high, low = out.terms.fold_products[fold].T.astype(object)
        assert (high * FRACTION + low).tolist() == exact.tolist()


def test_the_regression_on_sums_is_that_on_the_simulees(monkeypatch):
    monkeypatch.setattr(regression, "UNEXPLAINED", np.inf)
    out, terms, _ = one_by_one()
    y, below = terms[:, :3] / [1, FRACTION, FRACTION], terms[:, 3:] / FRACTION
    x = np.diff(below - out.terms.control_means / MEAN_FRACTION, prepend=0, append=0)
    stratum = np.array(joined_bins(np.bincount(out.theta_bin, minlength=42)))[out.theta_bin]
    y_within, x_within = (z - pd.DataFrame(z).groupby(stratum).transform("mean").to_numpy() for z in (y, x))
    ridge = (10 * np.square(out.p_wrong).sum() / out.p_wrong.sum() ** 2) ** 3 + 2e-11 * len(x)
    corrected, residuals = y.copy(), y_within.copy()
    for fold in range(FOLDS):
        is_in = np.arange(len(x)) % FOLDS == fold
        design = np.vstack([x_within[~is_in], ridge**0.5 * np.eye(x.shape[1])])
        slopes = np.linalg.lstsq(design, np.pad(y_within[~is_in], ((0, x.shape[1]), (0, 0))))[0]
        corrected[is_in] -= x[is_in] @ slopes
        residuals[is_in] -= x_within[is_in] @ slopes
    sums = TermSums(*(part[None] for part in out.terms))
    found = regression.regress(sums, out.length.min(keepdims=True), out.length.max(keepdims=True))
    np.testing.assert_allclose(found.means[0], corrected.mean(axis=0), rtol=1e-7)
    by_group = pd.DataFrame(residuals).groupby(np.arange(len(x)) % GROUPS).sum() / len(x)
    np.testing.assert_allclose(found.by_group[0], by_group, rtol=1e-4, atol=1e-9)
    plain = np.square(residuals).sum(axis=0) / (len(x) * (len(x) - stratum.max() - 1))
    assert (plain < found.covariance[0].diagonal()).all()
    assert (found.covariance[0].diagonal() < 1.3 * plain).all()
    assert out.expected_error_rate.value == pytest.approx(corrected[:, 1:].sum() / len(x))


def same_items(a, b, count=15):
    return Bank([Item("2pl", a, b)] * count, 1.0)


@pytest.mark.parametrize(
    ("a", "b", "theta"), [(8.0, 2.0, "uniform(-2, 3.5)"), (5.0, 1.5, "normal(0, 1)")], ids=["8", "5"]
)
def test_steep_items_far_from_the_cut_are_summed_on_nodes_enough(a, b, theta):
    items, form = same_items(a, b), {"selector": "form", "form": list(range(1, 16)), "max_items": 15}
    design = Design(items, items, form | {"cut": 0.2, "stop": "fixed"}, theta, {})
    value, se = design.simulate(10_000, 0).expected_error_rate
    assert abs(value - exact_results(design)["error_rate"]) < se < 1e-4


@pytest.mark.parametrize(
    ("reality", "times"),
    [
        ({"b_error": 1}, 2),
        ({"leak_share": 0.9}, 2),
        ({"b_error": "normal(0, 0.1)", "leak_share": 0.01}, 1),
    ],
)
def test_a_departure_that_moves_the_decisions_far_gets_more_nodes(reality, times, monkeypatch):
    found, rule = [], class_nodes.class_rule
    monkeypatch.setattr(class_nodes, "class_rule", lambda *given: found.append(given[-1]) or rule(*given))
    cct.simulate(bank(), 10, reality=reality, **ADAPTIVE)
    assert found == [times]


@pytest.mark.parametrize("cuts", [{"cut": 3}, {"cuts": [-3.2, 3]}])
def test_the_error_allows_for_a_simulee_near_a_far_cut_whom_a_small_sample_missed(cuts):
    settings = {name: value for name, value in ADAPTIVE.items() if name != "cut"} | cuts
    wide = cct.Bank.of(cct.Item("2pl", 2.0, b) for b in np.linspace(-4, 4, 200))
    truth = cct.simulate(wide, 100_000, **settings).expected_error_rate.value
    value, se = np.transpose(
        [cct.simulate(wide, 100, seed=seed, **settings).expected_error_rate for seed in range(100)]
    )
    assert (np.abs(value - truth) < 1.96 * se).mean() > 0.93
    assert 0.5 / 100 < se.min() < se.max() < 0.015  # a borderline simulee adds a half


def regressed(y, x, known):
    """One cut, with `y` as the length.

    The 13 controls are the columns of `x`, and all are in one theta bin.
    """
    terms = np.rint(np.column_stack([y, np.full(len(y), 0.1 * FRACTION), 0 * y, x * FRACTION])).astype(int)
    group, folds = np.arange(len(y)) % GROUPS, [terms[fold::FOLDS] for fold in range(FOLDS)]
    products = np.array([(fold.T @ fold)[np.tril_indices(16)] for fold in folds])
    sums = TermSums(
        np.bincount(group)[:, None],
        pd.DataFrame(terms).groupby(group).sum().to_numpy(),
        np.array([fold.sum(axis=0, keepdims=True) for fold in folds]),
        np.stack(np.divmod(products, FRACTION), axis=-1),
        np.rint(known * MEAN_FRACTION).astype(int),
        np.array([100]),
    )
    return regression.regress(TermSums(*(part[None] for part in sums)), np.array([0]), np.array([100]))


def test_slopes_that_only_fit_noise_are_dropped():
    rng = generator("noise")
    y, x = rng.integers(100, size=126), rng.random((126, 13))
    assert regressed(y, x, np.full(13, 0.5)).means[0, 0] == pytest.approx(y.mean(), rel=1e-12)


def test_slopes_are_not_carried_far_beyond_the_controls_that_were_seen():
    noise = generator("far").normal(size=(600, 13))
    x, y = 0.5 + 1e-2 * noise, np.rint(50 + 5 * noise[:, 3])
    known = np.full(13, 0.5)
    assert regressed(y, x, known).means[0, 0] == pytest.approx(50, abs=0.1)
    known[3] += 5e-2  # by the slope that was seen, the mean would be 75
    assert 50 < regressed(y, x, known).means[0, 0] < 55
