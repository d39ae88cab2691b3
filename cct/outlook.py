"""Tabulates what the rest of a test could still do to its likelihood ratio, for curtailment."""

from statistics import NormalDist

import numpy as np

from cct import models
from cct.arrays import Floats, records
from cct.bank import Bank
from cct.cache import TABLES
from cct.criteria import log_likelihood_ratios
from cct.layout import PROSPECT, Outlook
from cct.settings import TestSettings

NO_OUTLOOK = Outlook(0.0, np.zeros((0, 0), np.uint32), records((0, 0), PROSPECT))


def outlook(bank: Bank, test: TestSettings) -> Outlook:
    if test.curtail is None:
        return NO_OUTLOOK
    gamma, is_exact = test.curtail, test.curtail == 1

    def build() -> Outlook:
        sides = [(cut, sign) for cut in test.all_cuts for sign in (-1, 1)]
        order = np.empty((len(sides), len(bank)), np.uint32)
        prospects = records(order.shape, PROSPECT)
        for row, (cut, sign) in enumerate(sides):
            priority, gain, variance = _prospects(bank, cut, sign, test.delta, is_exact=is_exact)
            order[row] = np.argsort(-priority, kind="stable")
            prospects["gain"][row], prospects["variance"][row] = gain, variance
            prospects["rank"][row, order[row]] = np.arange(len(bank))
        return Outlook(0.0 if is_exact else NormalDist().inv_cdf(gamma), order, prospects)

    return TABLES.get(("outlook", bank.digest, test.all_cuts, test.delta, gamma), build)


def _prospects(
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
