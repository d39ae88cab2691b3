"""Rules as a user would write them."""

import numpy as np

import cct


@cct.stopping_rule("likelihood-ratio")
def wald(length, alpha, beta):
    return np.log(beta / (1 - alpha)), np.log((1 - beta) / alpha)


@cct.stopping_rule("likelihood-ratio")
def closing(length, alpha, beta):
    left = 1 - 0.8 * length / length[-1]
    return np.log(beta) * left, np.where(length % 3 == 1, np.inf, -np.log(alpha) * left)


@cct.stopping_rule("log-odds")
def odds(length, alpha, beta):
    return np.log(beta) * (0.5 + 1 / length), -np.log(alpha) * (0.5 + 1 / length)


@cct.stopping_rule("distance")
def distance(length, alpha, beta):
    return -1 - 2 / length, 0.5 + 2 / np.sqrt(length)


@cct.over_posterior
def mean_information(theta, bank, cut, delta):
    return cct.information(bank, theta)


@cct.over_posterior
def mean_elr(theta, bank, cut, delta):
    low, high = cct.log_probabilities(bank, np.array([cut - delta, cut + delta])).swapaxes(0, 1)
    expected = (cct.probabilities(bank, theta) * (high - low)[:, None, :]).sum(axis=0)
    return np.sign(theta - cut)[:, None] * expected


STOPS = (closing, odds, distance)
