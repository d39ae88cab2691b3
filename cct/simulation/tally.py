"""Sums over simulees. They are all integers, so they merge to the same bits however the work was split."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cct.arrays import Ints
from cct.irt.panel import Panels
from cct.kernel.blueprint.structs import RULE_EXTREMES, RULE_SUMS
from cct.kernel.structs import COLUMNS, FOLDS, GROUPS, SCORES, TIMES, Sums, Tallied
from cct.settings import TestSettings
from cct.simulation.outcomes import Outcomes
from cct.simulation.terms import TermSums, carried

BINS, CLASSES = "theta bins", "classes"  # the axes whose sizes all the parts of a tally share
# Of those who sit an attempt. A non-master is one at that attempt.
ATTEMPT_SUMS = ("takers", "passes", "non_masters", "false_passes", "length", "length_squared")
CELLS = "cells"  # the one axis of a part whose size differs between chunks
Merge = Callable[[Ints, Ints], Ints]
NOTHING: Ints = np.zeros(0, np.int64)


class Part(NamedTuple):
    """How one array of a tally is laid out, and how two of them become one."""

    axes: tuple[str | int, ...]  # each a size, or a name; a part's length gives the size of one unshared axis
    merge: Merge | None  # None for the sparse counts of exposure, whose two parts are merged together

    def shape(self, bins: int, classes: int) -> list[int]:
        """The shape to give the part's flat array, with -1 for an axis whose size follows from its length."""
        shared = {BINS: bins, CLASSES: classes}
        return [axis if isinstance(axis, int) else shared.get(axis, -1) for axis in self.axes]


def _part(*axes: str | int, merge: Merge | None = np.add) -> Any:
    return field(metadata={"part": Part(axes, merge)})


def _sum_padded(first: Ints, second: Ints) -> Ints:
    total = np.zeros(max(len(first), len(second)), np.int64)
    for counts in (first, second):
        total[: len(counts)] += counts
    return total


def _sum_if_known(first: Ints, second: Ints) -> Ints:
    """A chunk that was stored before a part was added lacks it, and then so does the whole."""
    return first + second if len(first) == len(second) else first[:0]


def _sum_carried(first: Ints, second: Ints) -> Ints:
    return carried((first + second).reshape(-1, 2)).ravel()


def _packed(tallies: Sequence["Tally | None"]) -> Ints:
    """Tallies as one array: the number of parts, and then each part's length and its values."""
    pieces: list[Any] = [[len(PARTS)]]
    for tally in tallies:
        for name in PARTS:
            values = getattr(tally, name) if tally else NOTHING
            pieces += [[len(values)], values]
    return np.concatenate(pieces)


def _unpacked(packed: Ints) -> list["Tally | None"]:
    """A part that was declared after they were packed is empty, so new parts go last."""
    tallies, at = [], 1
    while at < len(packed):
        parts = dict.fromkeys(PARTS, NOTHING)
        for name in list(PARTS)[: packed[0]]:
            parts[name] = packed[at + 1 : (at := at + 1 + int(packed[at]))]
        tallies.append(Tally(**parts) if len(parts["sums"]) else None)
    return tallies


def _sum_packed(first: Ints, second: Ints) -> Ints:
    pairs = zip(_unpacked(first), _unpacked(second), strict=True)
    return _packed([a + b if a and b else a or b for a, b in pairs]) if len(first) else first


@dataclass(frozen=True)
class Tally:
    """The counts and sums over some simulees of one condition, from which the result columns are computed.

    Each part is a flat array of int64, as it is stored, and is empty where it does not apply.
    """

    sums: Ints = _part(BINS, COLUMNS)
    confusion: Ints = _part(BINS, CLASSES, CLASSES)  # by true class, and then by decision
    lengths: Ints = _part(
        CELLS, merge=_sum_padded
    )  # simulees by test length, up to the longest that occurred
    exposure_cells: Ints = _part(CELLS, merge=None)  # ascending positions in (theta bins, items), and
    exposure_counts: Ints = _part(CELLS, merge=None)  # how many simulees of that bin saw that item
    areas_missed: Ints = _part(BINS, "areas")  # simulees who got no item of it
    length_powers: Ints = _part(BINS, 2, 2)  # the cube and the fourth power, each split at FRACTION
    # Those of TermSums:
    group_counts: Ints = _part(GROUPS, BINS)
    group_terms: Ints = _part(GROUPS, "terms")
    fold_terms: Ints = _part(FOLDS, BINS, "terms")
    fold_products: Ints = _part(FOLDS, "pairs of terms", 2, merge=_sum_carried)
    control_means: Ints = _part("controls", merge=np.maximum)  # every chunk has the same
    length_span: Ints = _part(1, merge=np.maximum)
    # What chunks had in their place before results version 4. As in confusion: of p_wrong and of its square.
    p_wrong_sums: Ints = _part(BINS, CLASSES, CLASSES, 2)
    decision_pairs: Ints = _part(BINS, CLASSES, CLASSES)  # of two attempts at the same theta
    passes_any: Ints = _part(BINS, 2, 2)  # by whether ever a master, and whether ever passed
    leaks_seen: Ints = _part(BINS, 2)  # the sums of the leaked items seen, and of their square
    audit_sums: Ints = _part(BINS, 3)  # the tests that complied, and the sums of their sets and of its square
    set_exposure: Ints = _part(BINS, "sets")
    rule_sums: Ints = _part("rules", len(RULE_SUMS))
    rule_extremes: Ints = _part("rules", len(RULE_EXTREMES), merge=np.maximum)
    routes: Ints = _part(BINS, "routes", 2)  # by whether the decision is wrong
    discordant: Ints = _part(BINS, merge=_sum_if_known)  # decisions that are not the estimate's class
    scores: Ints = _part(BINS, len(SCORES), 2, merge=_sum_if_known)
    times: Ints = _part(BINS, len(TIMES), 2)
    complied_in_time: Ints = _part(BINS)  # under a blueprint and a clock
    attempts: Ints = _part(BINS, "attempts", len(ATTEMPT_SUMS), merge=_sum_if_known)
    subgroup_sizes: Ints = _part("subgroups")
    packed_subgroups: Ints = _part(CELLS, merge=_sum_packed)  # a whole tally of each one's first attempts

    @classmethod
    def of(cls, outcomes: Outcomes, test: TestSettings, panels: Panels | None = None) -> "Tally":
        """Adds up the outcomes of one or more simulees; with `panels`, their routes are counted too."""
        from cct.kernel.sums import add_up  # Numba is slow to import, and a driver never needs it

        bins, classes = len(outcomes.exposure), len(test.all_cuts) + 1
        low, high = test.estimate_range
        sums = Sums(
            by_bin=np.zeros((bins, COLUMNS), np.int64),
            confusion=np.zeros((bins, classes, classes), np.int64),
            lengths=np.zeros(outcomes.length.max() + 1, np.int64),
            length_powers=np.zeros((bins, 2, 2), np.int64),
            discordant=np.zeros(bins, np.int64),
            scores=np.zeros((bins, len(SCORES), 2), np.int64),
            times=np.zeros((0 if outcomes.minutes is None else bins, len(TIMES), 2), np.int64),
        )
        tallied = {name: getattr(outcomes, name) for name in Tallied._fields}
        if outcomes.minutes is None:
            tallied |= {"minutes": np.zeros(0), "timed_out": np.zeros(0, np.bool_)}
        add_up(
            Tallied(**tallied),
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
            **_terms(outcomes.terms),
            p_wrong_sums=NOTHING,
            **_over_attempts(outcomes, bins, classes),
            leaks_seen=_sums_by_bin(
                outcomes, [] if seen is None else [seen, np.square(seen, dtype=np.int64)]
            ),
            **_audited(outcomes),
            discordant=sums.discordant,
            routes=_by_route(outcomes, len(panels.routes)) if panels else NOTHING,
            scores=sums.scores.ravel(),
            times=sums.times.ravel(),
            **_by_subgroup(outcomes, test),
        )

    @property
    def subgroups(self) -> list["Tally | None"]:
        """The tally of each subgroup; None for one that had no simulee."""
        return _unpacked(self.packed_subgroups)

    def __add__(self, other: "Tally") -> "Tally":
        cells, place = np.unique(np.append(self.exposure_cells, other.exposure_cells), return_inverse=True)
        counts = np.zeros(len(cells), np.int64)
        np.add.at(counts, place, np.append(self.exposure_counts, other.exposure_counts))
        merged = {
            name: part.merge(getattr(self, name), getattr(other, name))
            for name, part in PARTS.items()
            if part.merge
        }
        return Tally(exposure_cells=cells, exposure_counts=counts, **merged)

    @staticmethod
    def merged(tallies: Iterable["Tally"]) -> "Tally":
        """The tally of all the simulees in these tallies, of which there must be at least one."""
        rest = iter(tallies)
        return sum(rest, start=next(rest))

    def without_exposure(self) -> "Tally":
        """A copy without the counts of item exposure, which is far quicker to merge."""
        return replace(self, exposure_cells=self.exposure_cells[:0], exposure_counts=self.exposure_counts[:0])


def _terms(sums: TermSums | None) -> dict[str, Ints]:
    if sums is None:
        return dict.fromkeys(TermSums._fields, NOTHING)
    return {name: part.ravel() for name, part in sums._asdict().items()}


def _over_attempts(outcomes: Outcomes, bins: int, classes: int) -> dict[str, Ints]:
    if outcomes.parallel_decision is None:
        return dict.fromkeys(("decision_pairs", "passes_any", "attempts"), NOTHING)
    attempts, theta_bin = (outcomes, *outcomes.retakes), outcomes.theta_bin.astype(np.intp)
    pairs = (theta_bin * classes + outcomes.decision) * classes + outcomes.parallel_decision
    is_master, passed = np.any([(attempt.true_class, attempt.decision) for attempt in attempts], axis=0)
    return {
        "decision_pairs": np.bincount(pairs, minlength=bins * classes**2),
        "passes_any": np.bincount((theta_bin * 2 + is_master) * 2 + passed, minlength=bins * 4),
        "attempts": _sums_by_bin(outcomes, list(_attempt_terms(attempts))),
    }


def _attempt_terms(attempts: Sequence[Outcomes]) -> Iterator[NDArray[Any]]:
    """Only those who have failed every earlier attempt sit again."""
    sits = np.ones(len(attempts[0].theta), np.bool_)
    for attempt in attempts:
        passed, is_below, length = (
            attempt.decision > 0,
            attempt.true_class == 0,
            attempt.length.astype(np.int64),
        )
        yield from (sits * term for term in (True, passed, is_below, passed & is_below, length, length**2))
        sits = sits & ~passed


def _by_subgroup(outcomes: Outcomes, test: TestSettings) -> dict[str, Ints]:
    parts = [part.outcomes for part in outcomes.subgroups]
    return {
        "subgroup_sizes": np.array([len(part.theta) if part else 0 for part in parts], np.int64),
        "packed_subgroups": _packed([Tally.of(part, test) if part else None for part in parts])
        if parts
        else NOTHING,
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
        return dict.fromkeys(("audit_sums", "complied_in_time", *by_kind), NOTHING)
    sums = _sums_by_bin(outcomes, [audit.is_met, audit.sets, audit.sets**2])
    in_time = _sums_by_bin(
        outcomes, [] if outcomes.timed_out is None else [audit.is_met & ~outcomes.timed_out]
    )
    return {
        "audit_sums": sums,
        "complied_in_time": in_time,
        **{name: getattr(audit, name).ravel() for name in by_kind},
    }


def _sums_by_bin(outcomes: Outcomes, terms: Sequence[NDArray[Any]]) -> Ints:
    sums = np.zeros((len(terms), len(outcomes.exposure)), np.int64)
    for column, term in zip(sums, terms, strict=True):
        np.add.at(column, outcomes.theta_bin, term.astype(np.int64))
    return sums.T.ravel()


PARTS: dict[str, Part] = {part.name: part.metadata["part"] for part in fields(Tally)}
