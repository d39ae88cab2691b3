"""Seeded random designs whose results are known exactly, and how the `expected_` columns fare on them.

A short test is summed over its whole tree of answers, and a Rasch form over its summed scores. The
probabilities are the reference models', and the population is SciPy's, on a far finer grid than ours.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import stats

import cct
from cct.distributions import Distribution
from cct.settings import TestSettings as Settings
from cct.simulation.tally import Tally
from sweep.analysis.intervals import share_interval, unseen_share
from sweep.metrics.column import values_of
from sweep.metrics.statistics import Facts, Statistics
from sweep.metrics.strata import Population
from sweep.metrics.summary import EXPECTED, METRICS
from tests.random_banks import MODELS, generator, product_bank, random_bank
from tests.reference import Bank, Item

POPULATIONS = {
    "normal(0, 1)": [(1, stats.norm())],
    "normal(0.6, 1.6)": [(1, stats.norm(0.6, 1.6))],
    "skewnormal(-1, 1.5, 5)": [(1, stats.skewnorm(5, -1, 1.5))],
    "lognormal(-0.5, 0.7)": [(1, stats.lognorm(0.7, scale=np.exp(-0.5)))],
    "uniform(-2, 3.5)": [(1, stats.uniform(-2, 5.5))],
    "mixture(0.7 * normal(0.5, 1), 0.3 * normal(-1.2, 0.3))": [
        (0.7, stats.norm(0.5, 1)),
        (0.3, stats.norm(-1.2, 0.3)),
    ],
    "mixture(0.8 * normal(0, 1), 0.2 * normal(0.4, 0.0001))": [
        (0.8, stats.norm()),
        (0.2, stats.norm(0.4, 1e-4)),
    ],
}
DEPARTURES = ("none", "none", "none", "true file", "careless", "leak")
COLUMNS = ("mean_length", "error_rate", "false_positive_share", "false_negative_share", "pass_rate")


class Design(NamedTuple):
    bank: Bank
    truth: Bank
    test: dict
    theta: str
    aberrance: dict

    @property
    def cuts(self):
        return tuple(self.test.get("cuts", [self.test.get("cut")]))

    def simulate(self, n, seed):
        reality = self.aberrance | ({} if self.truth is self.bank else {"file": product_bank(self.truth)})
        return cct.simulate(
            product_bank(self.bank), n, theta=self.theta, seed=seed, reality=reality, **self.test
        )


def random_design(number):
    """Every fifth is a Rasch form of up to 60 items, and the others are short adaptive tests."""
    rng = generator("exact design", number)
    cut = float(rng.choice([-3, 3])) if number % 7 == 6 else round(rng.normal(0.2, 0.8), 2)
    test = {"cuts": [cut - 0.9, cut + 0.4]} if number % 4 == 3 else {"cut": cut}
    theta = str(rng.choice(list(POPULATIONS)))
    if number % 5 == 4:
        bank = Bank([Item("1pl", 1.0, b) for b in rng.normal(cut, 1, rng.integers(15, 61)).round(3)], 1.7)
        form = {"selector": "form", "form": list(range(1, len(bank) + 1)), "max_items": len(bank)}
        return Design(bank, bank, test | form | {"stop": "fixed", "forced_decision": "estimate"}, theta, {})
    bank = truth = random_bank(rng, MODELS[number % len(MODELS)], size=40)
    test |= {
        "selector": str(rng.choice(["fi-ability", "fi-bound", "elr"])),
        "stop": str(rng.choice(["sprt", "ci", "glr"])),
        "max_items": 10 if bank.categories.max() == 2 else 5,
        "min_items": int(rng.integers(1, 4)),
    }
    test |= {"confidence": 0.8} if test["stop"] == "ci" else {"delta": 0.4, "alpha": 0.15}
    departure = rng.choice(DEPARTURES)
    if departure == "true file":
        truth = Bank([_drifted(item, rng) for item in bank.items], bank.scaling)
    aberrance = {
        "careless": {"careless": 0.1},
        "leak": {"leak_share": 1, "leak_examinees": 0.3, "leak_correct": 0.4, "careless": 0.02},
    }
    return Design(bank, truth, test, theta, aberrance.get(departure, {}))


def _drifted(item, rng):
    shift = round(rng.normal(0.1, 0.3), 3)
    a = item.a if item.model in ("1pl", "pcm") else round(item.a * rng.uniform(0.6, 1.3), 3)
    if item.steps:
        return replace(item, a=a, steps=tuple(round(step + shift, 5) for step in item.steps))
    return replace(item, a=a, b=round(item.b + shift, 5))


def _population(design):
    """Two Gauss points in each of many narrow slices of each part, none of which straddles a cut."""
    thetas, masses = [], []
    for share, part in POPULATIONS[design.theta]:
        edges = np.unique([*stats.norm.cdf(np.linspace(-6, 6, 400)), *part.cdf(design.cuts)])
        places = edges[:-1, None] + np.diff(edges)[:, None] * (0.5 + np.array([-1, 1]) / 12**0.5)
        thetas.append(part.ppf(places.ravel()))
        masses.append(share * np.diff(edges).repeat(2) / 2)
    theta, mass = np.concatenate(thetas), np.concatenate(masses)
    return theta[np.isfinite(theta)], mass[np.isfinite(theta)] / mass[np.isfinite(theta)].sum()


def _replayed(design, answers):
    bank, theta = product_bank(design.bank), np.zeros(len(answers))
    return cct.simulate(bank, theta=theta, answers=answers, paths=True, **design.test)


def _by_score(design, theta):
    """Lord and Wingersky's recursion. On a Rasch form, the score settles the decision."""
    right, items = design.bank.probabilities(theta)[..., 1], len(design.bank)
    chances = np.eye(items + 1)[:, :1].repeat(len(theta), axis=1)
    for p in right.T:
        chances = chances * (1 - p) + np.roll(chances, 1, axis=0) * p
    out = _replayed(design, np.tri(items + 1, items, -1))
    return chances, out.length, out.decision


def _by_path(design, theta):
    """Answers at random find every path."""
    categories, longest = design.bank.categories, design.test["max_items"]
    answers = generator("paths").integers(
        categories, size=(25 * categories.max() ** longest, len(categories))
    )
    out, codes = _replayed(design, answers), np.full((len(answers), longest), -1)
    codes[out.paths.simulee, out.paths.position - 1] = out.paths.item * categories.max() + out.paths.response
    codes, first = np.unique(codes, axis=0, return_index=True)
    careless, knowing = (design.aberrance.get(name, 0) for name in ("careless", "leak_examinees"))
    plain = (1 - careless) * design.truth.probabilities(theta) + careless / categories[:, None]
    is_top = np.arange(categories.max()) == categories[:, None] - 1
    leaked = plain + design.aberrance.get("leak_correct", 0) * (is_top - plain)

    def chances(by_response):
        rows = np.vstack([by_response.reshape(len(theta), -1).T, np.ones(len(theta))])
        return np.prod([rows[code] for code in codes.T], axis=0)

    return (1 - knowing) * chances(plain) + knowing * chances(leaked), out.length[first], out.decision[first]


def exact_results(design):
    """The counted columns of a simulation without end. Those that need one cut speak of the lowest."""
    theta, mass = _population(design)
    chances, length, decision = (_by_score if "form" in design.test else _by_path)(design, theta)
    np.testing.assert_allclose(chances.sum(axis=0), 1, rtol=1e-9, err_msg="a path is missing")
    joint, true_class = chances * mass, np.searchsorted(design.cuts, theta, "right")
    is_master, passed = true_class > 0, decision[:, None] > 0
    found = {
        "mean_length": float(np.clip(length @ joint.sum(axis=1), length.min(), length.max())),
        "error_rate": joint[decision[:, None] != true_class].sum(),
        "false_positive_share": joint[passed & ~is_master].sum(),
        "false_negative_share": joint[~passed & is_master].sum(),
        "pass_rate": joint[decision > 0].sum(),
    }
    with np.errstate(invalid="ignore"):
        found["false_pass_rate"] = found["false_positive_share"] / mass[~is_master].sum()
        found["false_fail_rate"] = found["false_negative_share"] / mass[is_master].sum()
    found["sensitivity"], found["specificity"] = 1 - found["false_fail_rate"], 1 - found["false_pass_rate"]
    return found | {f"loss_{cost}": found["mean_length"] + cost * found["error_rate"] for cost in (100, 500)}


def estimates(design, n, seeds):
    """Each seed's counted and `expected_` columns, with the plain mean of its `p_wrong` beside them."""
    test = Settings.parse(design.test | ({"form": "<given>"} if "form" in design.test else {}))
    population, facts, plain = Population(Distribution.parse(design.theta), test.all_cuts), [], []
    for seed in seeds:
        out = design.simulate(n, seed)
        facts.append(Facts(Tally.of(out, test).without_exposure(), population))
        plain.append(out.p_wrong.mean())
    metrics = [METRICS[name] for pair in EXPECTED.items() for name in pair]
    return values_of(metrics, Statistics(facts)) | {"p_wrong": np.array(plain)}


def is_covered(design, found, column, n, exact):
    """Whether each seed's 95% interval, as the answers give it, holds the exact value."""
    value, se = found[EXPECTED[column]], found[f"{EXPECTED[column]}_mcse"]
    if METRICS[column].share_of:
        low, high = share_interval(value, se, n)
        return (low <= exact) & (exact <= high)
    return np.abs(value - exact) <= np.where(se > 0, 1.96 * se, design.test["max_items"] * unseen_share(n))
