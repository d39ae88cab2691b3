"""The subgroups of a condition: who belongs to each, how they answer, and which items they can be given.

They share one test and one calibration. The condition's population is their mixture.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from cct.arrays import Bools, Floats, Ints
from cct.distributions import MAX_MIXED, Distribution
from cct.errors import InputError, located
from cct.irt.bank import Bank
from cct.settings import SubgroupSettings
from cct.settings.subgroup import MAX_SUBGROUPS
from cct.streams import even_uniforms, stream_key, uniforms

ROUNDING = 0.0101  # by which shares may miss 1, as three of 0.33 do
NEAR = 0.01  # half the stretch of theta over which a subgroup's density is taken


class Pool(NamedTuple):
    """The part of the bank that an accommodated subgroup can be given."""

    has: Bools  # (items,)
    form: tuple[int, ...] = ()  # where tests are kept to a blueprint: a longest one of these that complies


@dataclass(frozen=True, eq=False)
class Subgroup:
    """One subgroup on one bank."""

    settings: SubgroupSettings  # with its share, and its thetas unless those are given
    truth: Bank | None = None  # the parameters that give its answers, where it has DIF
    pool: Pool | None = None
    dif_items: Bools | None = None

    @classmethod
    def of(
        cls, settings: SubgroupSettings, truth: Bank, meeting: Callable[[str], Bools], *, seed: int, draw: int
    ) -> "Subgroup":
        """Builds the subgroup of one draw. `meeting` tells which items meet a filter."""
        with located(f"subgroup.{settings.name}.items"):
            has = meeting(settings.items) if settings.items else None
        pool = None if has is None or has.all() else Pool(has)
        if settings.dif is None:
            return cls(settings, None, pool)
        with located(f"subgroup.{settings.name}.dif_items"):
            has_dif = _items_with_dif(
                settings, truth, meeting, stream_key(seed, "dif items", settings.name, draw)
            )
        shifts = settings.dif.draw(stream_key(seed, "dif", settings.name, draw), truth.origin) * has_dif
        with located(f"subgroup.{settings.name}.dif"):
            return cls(settings, replace(truth, steps=truth.steps + shifts[:, None]).checked(), pool, has_dif)


def _items_with_dif(
    settings: SubgroupSettings, bank: Bank, meeting: Callable[[str], Bools], key: np.uint64
) -> Bools:
    """A larger share holds every smaller one."""
    if (share := settings.dif_share) is None:
        return meeting(str(settings.dif_items))
    if not (count := int(share * len(bank) + 0.5)):
        raise InputError(f"{share:g} of {len(bank):,} items is no item; raise it")
    return np.asarray(uniforms(key, bank.origin).argsort().argsort() < count)


def completed(written: Sequence[SubgroupSettings], theta: Distribution) -> tuple[SubgroupSettings, ...]:
    """Checks generated subgroups, and gives them by name, each with its thetas and its exact share."""
    if len(written) > MAX_SUBGROUPS:
        raise InputError(f"it has {len(written):,} subgroups, and the limit is {MAX_SUBGROUPS}; join some")
    for settings in written:
        if settings.share is None:
            raise InputError(f"subgroup.{settings.name}.share is missing; give its share of the population")
    shares = [settings.share or 0 for settings in written]
    if abs(sum(shares) - 1) > ROUNDING:
        listed = ", ".join(f"{settings.name} = {settings.share:g}" for settings in written)
        raise InputError(f"the subgroups' shares add up to {sum(shares):g}, and not to 1 ({listed})")
    found = (
        replace(settings, share=round(share / sum(shares), 12), theta=settings.theta or theta)
        for settings, share in zip(written, shares, strict=True)
    )
    return tuple(sorted(found, key=lambda settings: settings.name))


def mixture(subgroups: Sequence[SubgroupSettings]) -> Distribution:
    """The population that these completed subgroups make up."""
    thetas = [settings.theta for settings in subgroups if settings.theta]
    if len(set(thetas)) == 1:
        return thetas[0]
    shares = Counter[Distribution]()
    for settings, theta in zip(subgroups, thetas, strict=True):
        if not theta.is_random:
            raise InputError(
                f"the subgroup {settings.name} has the thetas {theta} of simulees.theta, which cannot be "
                "mixed with a distribution; give every subgroup its own theta, or none"
            )
        parts, weights = (theta.parts, theta.arguments) if theta.parts else ((theta,), (1.0,))
        for part, weight in zip(parts, weights, strict=True):
            shares[part] += (settings.share or 0) * weight / sum(weights)  # type: ignore[assignment]
    if len(shares) > MAX_MIXED:
        raise InputError(
            f"the subgroups' thetas mix {len(shares)} distributions, and the limit is {MAX_MIXED}"
        )
    return Distribution("mixture", tuple(round(share, 12) for share in shares.values()), tuple(shares))


Makeup = tuple[tuple[float, Distribution | None], ...]  # each subgroup's share and thetas


def makeup_of(subgroups: Sequence[Subgroup]) -> Makeup:
    """All that decides who the simulees of these subgroups are."""
    return tuple((subgroup.settings.share or 0, subgroup.settings.theta) for subgroup in subgroups)


def drawn_members(makeup: Makeup, strata: int, key: np.uint64, numbers: Ints) -> tuple[Floats, Ints]:
    """The thetas and subgroups of these simulees. Each subgroup has its share, and evenly spread thetas.

    One even draw gives both. Where the thetas are a grid of `strata` points, a subgroup takes whole rounds.
    """
    edges = np.cumsum([0, *(share for share, _ in makeup)])
    places = even_uniforms(key, numbers // strata) * edges[-1]
    theta, subgroup = np.empty(len(numbers)), edges[1:-1].searchsorted(places, "right").astype(np.uint8)
    for number, (share, population) in enumerate(makeup):
        assert population is not None
        members = np.flatnonzero(subgroup == number)
        within = np.clip((places[members] - edges[number]) / share, 2.0**-53, 1 - 2.0**-53)
        is_random = population.is_random
        theta[members] = population.quantiles(within) if is_random else population.draw(key, numbers[members])
    return theta, subgroup


def likely_members(makeup: Makeup, theta: Floats, numbers: Ints) -> Ints:
    """Subgroups for the simulees of a calibration, by how common each is at their thetas."""
    weights = np.array([np.full(len(theta), share) for share, _ in makeup])
    for row, (_, population) in zip(weights, makeup, strict=True):
        if population and population.is_random:
            row *= population.shares_below(theta + NEAR) - population.shares_below(theta - NEAR) + 1e-12
    edges = weights.cumsum(axis=0)
    places = even_uniforms(stream_key("subgroups"), numbers) * edges[-1]
    return np.asarray((places > edges[:-1]).sum(axis=0))
