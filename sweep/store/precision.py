"""Running a condition until its standard errors are small enough."""

import math
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np

from cct.settings import Precision
from cct.simulation.tally import Tally
from sweep.metrics.column import Metric
from sweep.metrics.statistics import Facts, Statistics
from sweep.metrics.strata import Population
from sweep.metrics.summary import METRICS
from sweep.store.chunks import ChunkReader
from sweep.store.folder import Store
from sweep.store.index import StoredChunk

RUNGS = (100, 125, 160, 200, 250, 320, 400, 500, 640, 800)  # times each power of ten


class SizeRule(NamedTuple):
    """How many simulees a condition gets: `n`, or with a precision as many as that takes."""

    n: int
    max_n: int | None
    precision: Precision | None
    population: Population

    def sizes(self) -> Iterator[int]:
        """A fixed ladder, so that a condition's size depends on nothing but its own simulees."""
        yield self.n
        if self.precision and self.max_n and self.max_n > self.n:
            for size in (rung * 10**power for power in count() for rung in RUNGS):
                if size >= self.max_n:
                    break
                if size > self.n:
                    yield size
            yield self.max_n


class PrecisionCheck:
    """Remembers its verdicts, as a run asks about the same simulees in every round."""

    def __init__(self, store: Store) -> None:
        self._reader = ChunkReader(store)
        self._verdicts: dict[tuple[str, int, Precision], float] = {}
        self._last: tuple[list[StoredChunk], list[Tally]] = [], []

    def likely_n(self, condition: str, rule: SizeRule, chunks: list[StoredChunk]) -> float:
        """The size at which these chunks' errors would reach the precision; infinite if they cannot tell."""
        size = chunks[-1].stop
        if rule.precision is None:
            return size
        key = condition, size, rule.precision
        if key not in self._verdicts:
            statistics = Statistics([Facts(self._tally(chunks), rule.population)])
            with np.errstate(divide="ignore", invalid="ignore"):
                growth = max(
                    _growth(statistics, METRICS[name], target) for name, target in rule.precision.targets
                )
            self._verdicts[key] = size * growth
        return self._verdicts[key]

    def _tally(self, chunks: list[StoredChunk]) -> Tally:
        """Each size mostly adds a chunk or two to the one before."""
        summed, before = self._last
        if chunks[: len(summed)] != summed:
            summed, before = [], []
        new = chunks[len(summed) :]
        tally = Tally.merged([*before, *(self._reader.tally([chunk]).without_exposure() for chunk in new)])
        self._last = chunks, [tally]
        return tally


def _growth(statistics: Statistics, metric: Metric, target: float) -> float:
    (value,), (error,) = metric.formula(statistics)
    # A rate that has been 0 so far has no spread, and yet is not known.
    is_unknown = math.isnan(error) or (metric.share_of is not None and value in (0, 1))
    return math.inf if is_unknown else float(error / target) ** 2
