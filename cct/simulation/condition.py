"""A condition: everything that decides a simulee's test, and the random streams that follow from it.

With it go its `Simulees`, its `Reality` where answers depart from the test's bank, and the bins of true theta
in which conditional results are given.
"""

from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache

import numpy as np

from cct.arrays import Bools, Floats, Ints
from cct.blueprint.blueprint import Blueprint
from cct.distributions import Distribution
from cct.errors import InputError, located
from cct.irt.bank import Bank
from cct.irt.panel import Panels
from cct.methods.method import FITTED, Needs
from cct.methods.selectors import Selector
from cct.settings import RealitySettings, TestSettings
from cct.simulation.subgroups import Makeup, Pool, Subgroup, drawn_members, makeup_of
from cct.simulation.timing import Timing
from cct.streams import stream_key, uniforms

# Raised whenever the same condition would give other results; stored chunks of other versions are redone.
RESULTS_VERSION = 5

MAX_REMEMBERED = 100_000  # simulees, whose thetas are kept for the next condition
MIN_STRATUM = 4  # simulees; sparser bins of theta are joined to their neighbours
_EDGES = np.round(np.linspace(-4, 4, 41), 10)  # of the bins of true theta


@dataclass(frozen=True, eq=False)
class Reality:
    """How a condition's answers really arise, where that departs from the bank that its test uses."""

    settings: RealitySettings
    truth: Bank  # the test's items in the test's order, with their true parameters
    may_leak: Bools  # the items that meet any filter

    @classmethod
    def of(
        cls, settings: RealitySettings, truth: Bank, may_leak: Bools | None, *, seed: int, draw: int
    ) -> "Reality":
        """Builds the reality of one draw, adding any drift in difficulty to `truth`.

        A `may_leak` of None lets every item leak.
        """
        if settings.b_error is not None:
            shifts = settings.b_error.draw(stream_key(seed, "drift", draw), truth.origin)
            with located("reality.b_error"):
                truth = replace(truth, steps=truth.steps + shifts[:, None]).checked()
        reality = cls(settings, truth, np.ones(len(truth), np.bool_) if may_leak is None else may_leak)
        if settings.has_leak and not reality.leak_count:
            raise InputError(
                f"reality.leak_share {settings.leak_share} of {reality.may_leak.sum():,} items is no item; "
                "raise it, or give 0 for no leak"
            )
        return reality

    @property
    def leak_count(self) -> int:
        """How many items leak: `leak_share` of those that may, rounded, or all of them if it is not given."""
        if not self.settings.has_leak:
            return 0
        share = 1.0 if self.settings.leak_share is None else self.settings.leak_share
        return int(share * self.may_leak.sum() + 0.5)


@dataclass(frozen=True)
class Simulees:
    """Simulees `first`, `first` + 1, ... of a condition."""

    first: int
    theta: Floats
    answers: Ints | None = None  # recorded: (simulees, items), NO_ANSWER where there is none
    true_class: Ints | None = None  # where it is known, and does not follow from theta
    attempt: int = 0  # how many they have made before
    barred: Ints | None = None  # (simulees, any): items that they cannot get, padded with the bank's size
    rows: Ints | None = None  # of a file, or of a subgroup's members, which then number them
    subgroup: Ints | None = None  # each one's place among the condition's subgroups

    def __len__(self) -> int:
        return len(self.theta)

    @property
    def numbers(self) -> Ints:
        """Each simulee's number, by which their random draws are keyed."""
        return np.arange(self.first, self.first + len(self)) if self.rows is None else self.rows

    @cached_property
    def order(self) -> Ints:
        """The indices that sort the simulees by theta."""
        return np.argsort(self.theta)

    def bins(self, population: Distribution | None) -> Ints:
        """Each simulee's bin of true theta, from 0, among the bins of this population."""
        if population not in self._bins:
            bins = self._bins[population] = np.empty(len(self), np.uint32)
            bins[self.order] = bin_edges(population).searchsorted(self.theta[self.order], "right")
        return self._bins[population].copy()  # it ends up in results, which a user can edit

    @cached_property
    def _bins(self) -> dict[Distribution | None, Ints]:
        return {}

    @cached_property
    def by_subgroup(self) -> dict[int, "Simulees"]:
        """The members of each subgroup that has any, by its place among the condition's."""
        assert self.subgroup is not None

        def members(places: Ints) -> Simulees:
            arrays = {name: getattr(self, name) for name in ("theta", "answers", "true_class", "barred")}
            theirs = {name: None if array is None else array[places] for name, array in arrays.items()}
            return replace(self, **theirs, rows=self.numbers[places], subgroup=None)  # type: ignore[arg-type]

        found = (np.flatnonzero(self.subgroup == number) for number in range(int(self.subgroup.max()) + 1))
        return {number: members(places) for number, places in enumerate(found) if len(places)}

    def classes(self, cuts: Floats) -> Ints:
        """Each simulee's true class: as it was given, or else the number of cuts at or below their theta."""
        if self.true_class is not None:
            return self.true_class.astype(np.int8)
        return np.asarray((self.theta >= cuts[:, None]).sum(axis=0, dtype=np.int8))


@dataclass(frozen=True, slots=True)
class Condition:
    """What is simulated on a bank: a test, a population of simulees, and the seed of their random draws."""

    id: str
    seed: int
    draw: int
    theta: Distribution | None  # None where the thetas are given
    independent: bool  # whether its random draws are its own, or shared with the other conditions
    test: TestSettings
    own_rule: Selector | None = None  # a user's selector, tabulated
    is_held_out: bool = False  # its simulees are others, with thetas and answers of their own
    reality: Reality | None = None  # None where answers follow the test's own bank
    attempts: int = 1
    retake_gain: float = 0.0
    blueprint: Blueprint | None = None
    form: tuple[int, ...] = ()  # as listed; or, where tests are kept to a blueprint, a longest that complies
    panels: Panels | None = None  # only their outline, where they are to be assembled
    boundaries: Floats | None = field(default=None, compare=False)  # a user's stopping rule, tabulated
    timing: Timing | None = None
    subgroups: tuple[Subgroup, ...] = ()
    subgroup: Subgroup | None = None  # in the condition that stands for just one of them

    @property
    def selector(self) -> Selector:
        assert (self.own_rule is not None) == self.test.has_own_rule
        return self.own_rule or self.test.methods.selector

    @property
    def has_p_wrong(self) -> bool:
        """Whether the posterior gives the probability that a decision is wrong.

        Thetas must come from a known population, and reach the test only through answers whose likelihood can
        be tabulated. That of a set with a testlet effect cannot, as each simulee has a shift of their own.
        """
        is_population = self.theta is not None and self.theta.is_random
        has_testlets = self.reality is not None and self.reality.settings.testlet_sd > 0
        return is_population and not has_testlets and Needs.TRUE_THETA not in self.test.methods.needs

    @property
    def has_leak(self) -> bool:
        return self.reality is not None and self.reality.settings.has_leak

    @property
    def has_sets(self) -> bool:
        return self.blueprint is not None and self.blueprint.sets > 0

    @property
    def needs_fitting(self) -> bool:
        """Whether some arrays, such as a calibration or the leaked items, are computed before its tests."""
        test = self.test
        return bool(test.methods.needs & FITTED) or self.has_leak or test.is_planned or test.assembles_panel

    @property
    def bars_items(self) -> bool:
        """Whether a retake may not use the items of the simulee's earlier attempts."""
        return self.attempts > 1 and self.test.repeat_items == "never"

    @property
    def follows_model(self) -> bool:
        """Whether simulated answers arise as the test assumes."""
        has_dif = any(part and part.truth is not None for part in (*self.subgroups, self.subgroup))
        ends_wrong = self.timing is not None and self.test.time_limit and not self.test.can_be_cut_off
        return self.reality is None and not has_dif and not ends_wrong

    @property
    def pool(self) -> Pool | None:
        return self.subgroup.pool if self.subgroup else None

    def of_subgroup(self, subgroup: Subgroup) -> "Condition":
        """The condition as one of its subgroups meets it: the same test, and the same random draws."""
        theta, form = self.theta and subgroup.settings.theta, subgroup.pool.form if subgroup.pool else ()
        return replace(self, theta=theta, form=form or self.form, subgroups=(), subgroup=subgroup)

    @property
    def parts(self) -> list["Condition"]:
        """The conditions that its simulees meet: one for each subgroup, or else itself."""
        return [self.of_subgroup(subgroup) for subgroup in self.subgroups] or [self]

    def modelled(self) -> "Condition":
        """The condition that a programme calibrates on: with its pools, but no departure, DIF or clock."""
        has_pools = any(subgroup.pool for subgroup in self.subgroups)
        pooled = tuple(replace(subgroup, truth=None) for subgroup in self.subgroups if has_pools)
        return replace(self, reality=None, timing=None, subgroups=pooled)

    def truth(self, bank: Bank) -> Bank:
        """The parameters that really give the answers to the items of its `bank`."""
        if self.subgroup and self.subgroup.truth is not None:
            return self.subgroup.truth
        return self.reality.truth if self.reality else bank

    def drawn(self, first: int, stop: int) -> Simulees:
        """Simulees `first` to `stop` - 1, with thetas from its population that are the same in any chunk."""
        assert self.theta is not None
        key = stream_key(self.seed, self._marked("theta"), self.theta, self.draw)
        return (_remembered if stop - first <= MAX_REMEMBERED else _drawn)(
            self.theta, makeup_of(self.subgroups), key, first, stop
        )

    def keys(self, bank: Bank, purpose: str, attempt: int = 0) -> tuple[np.uint64, np.uint64]:
        """The keys of the answers, and of the random draws in selection and exposure control."""
        shared = (*self._shared(purpose), *([attempt] if attempt else []))
        # The words are part of the keys, so changing one changes results.
        return stream_key(*shared, "answers", bank.answer_stream), stream_key(*shared, "lots")

    def simulee_key(self, purpose: str) -> np.uint64:
        """The key of who knows the leaked items, and of each simulee's shift for each set.

        It is the same at every attempt.
        """
        return stream_key(*self._shared(purpose), "knows the leak")

    def speed_key(self, purpose: str) -> np.uint64:
        """The key of each simulee's own speed, which is the same at every attempt too."""
        return stream_key(*self._shared(purpose), "speed")

    def _shared(self, purpose: str) -> tuple[object, ...]:
        # A calibration belongs to the design, so its draws are the same whoever is then tested.
        purpose = self._marked(purpose) if purpose == "test" else purpose
        return self.seed, purpose, self.draw, self.id if self.independent else None

    def _marked(self, purpose: str) -> str:
        return f"held-out {purpose}" if self.is_held_out else purpose


def _drawn(population: Distribution, makeup: Makeup, key: np.uint64, first: int, stop: int) -> Simulees:
    if makeup:
        theta, subgroup = drawn_members(makeup, population.strata, key, np.arange(first, stop))
        return Simulees(first, theta, subgroup=subgroup)
    return Simulees(first, population.draw(key, np.arange(first, stop), evenly=True))


# One condition after another mostly has the same simulees.
_remembered = lru_cache(1)(_drawn)


def sampling_order(seed: int, rows: Ints) -> Ints:
    """Sorts rows of a file into the order in which `n` takes them, so that a sorted file does no harm."""
    return np.argsort(uniforms(stream_key(seed, "examinees"), rows), kind="stable")


def bin_bounds(theta: Distribution | None) -> tuple[Floats, Floats]:
    """The low and high ends of the bins of true theta. For a grid or a single theta, both are the point."""
    if theta is None or theta.is_random:
        return np.append(-np.inf, _EDGES), np.append(_EDGES, np.inf)
    return theta.points(), theta.points()


@cache
def bin_edges(theta: Distribution | None) -> Floats:
    """Where each bin of true theta but the first starts.

    So a retake's theta that lies below a grid counts in the first.
    """
    return bin_bounds(theta)[0][1:]


def bin_count(theta: Distribution | None) -> int:
    """The number of bins of true theta: one for each point of a grid or a constant, and otherwise 42."""
    return len(bin_edges(theta)) + 1


def joined_bins(counts: Floats, least: float = MIN_STRATUM) -> list[int]:
    """Joins neighbouring bins into strata of at least `least` simulees, and gives each bin's stratum.

    Bins that are left over at the end join the last stratum.
    """
    strata, full, size = [], 0, 0.0
    for count in counts.tolist():
        strata.append(full)
        if (size := size + count) >= least:
            full, size = full + 1, 0.0
    left_over = strata.count(full)
    return strata[: len(strata) - left_over] + [max(full - 1, 0)] * left_over


def matched_truth(bank: Bank, truth: Bank) -> Bank:
    """The true parameters of the bank's items, by their ids."""
    row_of = {id: row for row, id in enumerate(truth.ids.tolist())}
    if missing := [id for id in bank.ids.tolist() if id not in row_of]:
        raise InputError(
            f"it has no row for {len(missing):,} of the bank's {len(bank):,} items, such as {missing[0]!r}; "
            f"its own ids begin {', '.join(truth.ids[:3])}"
        )
    truth = truth.take(np.array([row_of[id] for id in bank.ids.tolist()]))
    if len(differing := np.flatnonzero(truth.categories != bank.categories)):
        row = differing[0]
        raise InputError(
            f"item {bank.ids[row]} has {truth.categories[row]} categories here, and "
            f"{bank.categories[row]} in the bank; they must be the same"
        )
    return replace(truth, origin=bank.origin, steps=truth.steps[:, : bank.steps.shape[1]])


def check_no_other_items(ids: set[str], truth: Bank) -> None:
    """Raises InputError if the true parameters include an item that is not among the bank's `ids`."""
    if others := [id for id in truth.ids.tolist() if id not in ids]:
        raise InputError(
            f"the bank lacks {len(others):,} of its items, such as {others[0]!r}; "
            "give the same ids, or leave those out with reality.where"
        )
