"""How long a test takes under the lognormal model, from the documented random draws."""

import math
from typing import NamedTuple

from scipy import stats

FIRST_COUNTER = 2**40


def mix(key, counter):
    """SplitMix64."""
    z = (key + (counter + 1) * 0x9E3779B97F4A7C15) % 2**64
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    z = (z ^ z >> 27) * 0x94D049BB133111EB % 2**64
    return z ^ z >> 31


def uniform(bits):
    return ((bits >> 12) + 0.5) / 2**52


class Sitting(NamedTuple):
    """`ends` holds the minute at which each item would end, with the pretest items first."""

    ends: list

    @classmethod
    def of(cls, seconds, item_sd, speed, key, rows, pretest_items):
        """`key` is that of this simulee's answers."""
        key = mix(key, FIRST_COUNTER)
        pretests = [mix(key, FIRST_COUNTER + number) for number in range(pretest_items)]
        draws = [(int(uniform(mix(bits, 0)) * len(seconds)), bits) for bits in pretests]
        total, ends = 0, []
        for row, bits in draws + [(row, mix(key, row)) for row in rows]:
            total += math.exp(math.log(seconds[row]) - speed + item_sd * stats.norm.ppf(uniform(bits))) / 60
            ends.append(total)
        return cls(ends)

    def finished_by(self, limit):
        return sum(end <= limit for end in self.ends)


def speed_of(theta, key, simulee, speed_sd, correlation):
    """For a population of N(0, 1)."""
    own = stats.norm.ppf(uniform(mix(key, simulee)))
    return speed_sd * (correlation * theta + math.sqrt(1 - correlation**2) * own)
