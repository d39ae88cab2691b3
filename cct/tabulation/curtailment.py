"""Tabulates what the rest of a test could still do to its likelihood ratio, for curtailment."""

from statistics import NormalDist

import numpy as np

from cct.arrays import Floats, Ints, records
from cct.irt import models
from cct.irt.bank import Bank
from cct.kernel.structs import EVIDENCE, Curtailment
from cct.methods.criteria import log_likelihood_ratios
from cct.settings import TestSettings
from cct.tabulation.cache import CACHE
from cct.tabulation.own_rule import form_order

NO_CURTAILMENT = Curtailment(0.0, np.zeros((0, 0), np.uint32), records((0, 0), EVIDENCE))


def curtailment(bank: Bank, test: TestSettings, form: Ints | None) -> Curtailment:
    """A `form` is given in its own order."""
    if test.curtail is None:
        return NO_CURTAILMENT
    gamma, is_exact = test.curtail, test.curtail == 1

    def build() -> Curtailment:
        sides = [(cut, sign) for cut in test.all_cuts for sign in (-1, 1)]
        order = np.empty((len(sides), len(bank)), np.uint32)
        evidence = records(order.shape, EVIDENCE)
        for row, (cut, sign) in enumerate(sides):
            priority, gain, variance = _evidence(bank, cut, sign, test.delta, is_exact=is_exact)
            priority = priority if form is None else form_order(bank, form)
            order[row] = np.argsort(-priority, kind="stable")
            evidence["gain"][row], evidence["variance"][row] = gain, variance
            evidence["rank"][row, order[row]] = np.arange(len(bank))
        return Curtailment(0.0 if is_exact else NormalDist().inv_cdf(gamma), order, evidence)

    listed = None if form is None else form.tobytes()
    return CACHE.get(("curtailment", bank.digest, test.all_cuts, test.delta, gamma, listed), build)


def _evidence(
    bank: Bank, cut: float, sign: int, delta: float, *, is_exact: bool
) -> tuple[Floats, Floats, Floats]:
    """By item: how soon it would be given, and the mean and variance of its evidence for the side `sign`."""
    evidence = sign * log_likelihood_ratios(bank, cut, delta)
    if is_exact:
        worst = evidence.min(axis=0)
        return -worst, worst, np.zeros(len(bank))
    chances = models.probabilities(bank, np.array([cut - sign * delta]))[:, 0]
    mean = (chances * evidence).sum(axis=0)
    return models.information(bank, np.array([cut]))[0], mean, (chances * (evidence - mean) ** 2).sum(axis=0)
