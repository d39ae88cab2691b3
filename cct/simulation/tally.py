"""Sums over simulees. They are all integers, so they merge to the same bits however the work was split."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cct.arrays import Ints
from cct.irt.panel import Panel
from cct.kernel.structs import COLUMNS, Sums, Tallied
from cct.settings import TestSettings
from cct.simulation.outcomes import Outcomes


@dataclass(frozen=True)
class Tally:
    """Flat int64 arrays, as they are stored.

    Results version 1 has no `length_powers` or later part, and its `areas_missed` has no bins.
    """

    sums: Ints  # (theta bins, COLUMNS)
    confusion: Ints  # (theta bins, true classes, decisions)
    lengths: Ints  # simulees by test length, up to the longest that occurred
    exposure_cells: Ints  # ascending positions in (theta bins, items), and
    exposure_counts: Ints  # how many simulees of that bin saw that item
    areas_missed: Ints  # (theta bins, content areas): simulees who got no item of it
    length_powers: Ints  # (theta bins, 2, 2): the cube and the fourth power, each split at FRACTION
    p_wrong_sums: Ints  # (theta bins, true classes, decisions, 2): of p_wrong and its square; or empty
    # These are empty with one attempt, or without a leak.
    decision_pairs: Ints  # (theta bins, decisions, those of a second attempt at the same theta)
    passes_any: Ints  # (theta bins, whether ever a master, whether ever passed)
    leaks_seen: Ints  # (theta bins, 2): the sums of the leaked items seen, and of their square
    # These are empty without a blueprint or sets.
    audit_sums: Ints  # (theta bins, 3): the tests that complied, and the sums of their sets and of its square
    set_exposure: Ints  # (theta bins, sets)
    rule_sums: Ints  # (rules, RULE_SUMS)
    rule_extremes: Ints  # (rules, RULE_EXTREMES)
    routes: Ints  # (theta bins, routes, whether the decision is wrong); empty without a panel
    discordant: Ints  # (theta bins,): decisions that are not the estimate's class

    @classmethod
    def of(cls, outcomes: Outcomes, test: TestSettings, panel: Panel | None = None) -> "Tally":
        from cct.kernel.sums import add_up  # Numba is slow to import, and a driver never needs it

        bins, classes = len(outcomes.exposure), len(test.all_cuts) + 1
        low, high = test.estimate_range
        has_p_wrong = not np.isnan(outcomes.p_wrong[0])
        sums = Sums(
            by_bin=np.zeros((bins, COLUMNS), np.int64),
            confusion=np.zeros((bins, classes, classes), np.int64),
            lengths=np.zeros(outcomes.length.max() + 1, np.int64),
            length_powers=np.zeros((bins, 2, 2), np.int64),
            p_wrong=np.zeros((bins if has_p_wrong else 0, classes, classes, 2), np.int64),
            discordant=np.zeros(bins, np.int64),
        )
        add_up(
            Tallied(*(getattr(outcomes, name) for name in Tallied._fields)),
            float(low),
            float(high),
            np.array(test.all_cuts),
            sums,
        )
        cells, seen = np.flatnonzero(outcomes.exposure != 0), outcomes.leaks_seen
        return cls(
            sums=sums.by_bin.ravel(),
            confusion=sums.confusion.ravel(),
            lengths=sums.lengths,
            exposure_cells=cells,
            exposure_counts=outcomes.exposure.take(cells).astype(np.int64),
            areas_missed=outcomes.areas_missed.ravel(),
            length_powers=sums.length_powers.ravel(),
            p_wrong_sums=sums.p_wrong.ravel(),
            **_over_attempts(outcomes, bins, classes),
            leaks_seen=_sums_by_bin(
                outcomes, [] if seen is None else [seen, np.square(seen, dtype=np.int64)]
            ),
            **_audited(outcomes),
            discordant=sums.discordant,
            routes=_by_route(outcomes, panel.route_count) if panel else np.zeros(0, np.int64),
        )

    def __add__(self, other: "Tally") -> "Tally":
        cells, place = np.unique(np.append(self.exposure_cells, other.exposure_cells), return_inverse=True)
        counts = np.zeros(len(cells), np.int64)
        np.add.at(counts, place, np.append(self.exposure_counts, other.exposure_counts))
        lengths = np.zeros(max(len(self.lengths), len(other.lengths)), np.int64)
        for part in (self.lengths, other.lengths):
            lengths[: len(part)] += part
        return Tally(
            self.sums + other.sums,
            self.confusion + other.confusion,
            lengths,
            cells,
            counts,
            self.areas_missed + other.areas_missed,
            self.length_powers + other.length_powers,
            self.p_wrong_sums + other.p_wrong_sums,
            self.decision_pairs + other.decision_pairs,
            self.passes_any + other.passes_any,
            self.leaks_seen + other.leaks_seen,
            self.audit_sums + other.audit_sums,
            self.set_exposure + other.set_exposure,
            self.rule_sums + other.rule_sums,
            np.maximum(self.rule_extremes, other.rule_extremes),
            self.routes + other.routes,
            _sum_if_known(self.discordant, other.discordant),
        )

    @staticmethod
    def merged(tallies: Iterable["Tally"]) -> "Tally":
        rest = iter(tallies)
        return sum(rest, start=next(rest))

    def without_exposure(self) -> "Tally":
        """Far quicker to merge."""
        return replace(self, exposure_cells=self.exposure_cells[:0], exposure_counts=self.exposure_counts[:0])


def _sum_if_known(one: Ints, other: Ints) -> Ints:
    """A chunk that was stored before a part was added lacks it, and then so does the whole."""
    return one + other if len(one) == len(other) else one[:0]


def _over_attempts(outcomes: Outcomes, bins: int, classes: int) -> dict[str, Ints]:
    if outcomes.parallel_decision is None:
        return dict.fromkeys(("decision_pairs", "passes_any"), np.zeros(0, np.int64))
    attempts, theta_bin = (outcomes, *outcomes.retakes), outcomes.theta_bin.astype(np.intp)
    pairs = (theta_bin * classes + outcomes.decision) * classes + outcomes.parallel_decision
    is_master, passed = np.any([(one.true_class, one.decision) for one in attempts], axis=0)
    return {
        "decision_pairs": np.bincount(pairs, minlength=bins * classes**2),
        "passes_any": np.bincount((theta_bin * 2 + is_master) * 2 + passed, minlength=bins * 4),
    }


def _by_route(outcomes: Outcomes, routes: int) -> Ints:
    assert outcomes.route is not None
    cells = (outcomes.theta_bin.astype(np.intp) * routes + outcomes.route) * 2
    return np.bincount(
        cells + (outcomes.decision != outcomes.true_class), minlength=len(outcomes.exposure) * routes * 2
    )


def _audited(outcomes: Outcomes) -> dict[str, Ints]:
    by_kind = ("set_exposure", "rule_sums", "rule_extremes")
    if (audit := outcomes.audit) is None:
        return dict.fromkeys(("audit_sums", *by_kind), np.zeros(0, np.int64))
    sums = _sums_by_bin(outcomes, [audit.is_met, audit.sets, audit.sets**2])
    return {"audit_sums": sums, **{name: getattr(audit, name).ravel() for name in by_kind}}


def _sums_by_bin(outcomes: Outcomes, terms: Sequence[NDArray[Any]]) -> Ints:
    sums = np.zeros((len(terms), len(outcomes.exposure)), np.int64)
    for column, term in zip(sums, terms, strict=True):
        np.add.at(column, outcomes.theta_bin, term.astype(np.int64))
    return sums.T.ravel()


PARTS = tuple(part.name for part in fields(Tally))
