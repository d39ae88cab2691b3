"""Gathers what a condition's subgroups and [timing] need of its bank and its examinees."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from cct.arrays import Floats
from cct.distributions import Distribution
from cct.errors import InputError, located, unknown
from cct.irt.bank import NO_ANSWER, Bank
from cct.settings import BankSettings, SubgroupSettings, TimingSettings
from cct.simulation.subgroups import Subgroup, completed, mixture
from cct.simulation.timing import Timing
from sweep.design import identity
from sweep.design.blueprints import item_columns, items_meeting
from sweep.inputs.banks import BankFile
from sweep.inputs.examinees import Examinees

Written = tuple[SubgroupSettings, ...]  # the [subgroup.NAME] tables of one cell


class Subgroups(NamedTuple):
    """A condition's subgroups, with the population that they make up and their part of its id."""

    parts: tuple[Subgroup, ...]
    theta: Distribution | None  # None for a file of examinees
    id_part: str


class Candidates:
    """Builds each set of subgroups, and each model of response times, once for all conditions that have it.

    Its attributes `subgroups` and `timing` are functions that remember their results.
    """

    def __init__(self, seed: int, bank_file: Callable[[BankSettings], BankFile | None]) -> None:
        self._seed, self._bank_file = seed, bank_file
        self.subgroups, self.timing = cache(self._subgroups), cache(self._timing)

    def _subgroups(
        self,
        written: Written,
        who: Distribution | Examinees,
        banks: tuple[Bank, Bank],
        settings: BankSettings,
    ) -> Subgroups:
        """`banks` are the bank that the test uses, and that which gives the answers."""
        (bank, truth), file = banks, self._bank_file(settings)
        listed = _of_file(written, who) if isinstance(who, Examinees) else completed(written, who)
        parts = tuple(
            Subgroup.of(
                subgroup,
                truth,
                lambda text: items_meeting(text, bank, file),
                seed=self._seed,
                draw=settings.draw,
            )
            for subgroup in listed
        )
        if isinstance(who, Examinees):
            _check_answers_in_pools(parts, who, bank)
        return Subgroups(
            parts, None if isinstance(who, Examinees) else mixture(listed), identity.subgroups_part(parts)
        )

    def _timing(
        self, timing: TimingSettings, who: Distribution | Examinees, bank: Bank, settings: BankSettings
    ) -> tuple[Timing, str]:
        """With its part of the condition's id."""

        def column(name: str) -> Floats:
            return item_columns(bank, self._bank_file(settings))(name).numbers()

        theta = who.theta if isinstance(who, Examinees) else who
        found = Timing.of(timing, bank, theta, column, seed=self._seed, draw=settings.draw)
        return found, identity.timing_part(found)


def _of_file(written: Written, examinees: Examinees) -> list[SubgroupSettings]:
    """The file's own subgroups, each with the settings of any table that names it."""
    if examinees.subgroup is None:
        raise InputError(
            "the examinees come from a file, so their subgroups must too; name that column, as in "
            'simulees.columns = { subgroup = "sex" }'
        )
    names, tables = examinees.subgroup_names, dict[str, SubgroupSettings]()
    for settings in written:
        with located(f"subgroup.{settings.name}"):
            if settings.share is not None or settings.theta is not None:
                raise InputError("the file of examinees gives its share and its thetas; remove those")
            if tables.setdefault(_named(settings.name, names), settings) is not settings:
                raise InputError("another table names the same subgroup; join them")
    shares = np.bincount(examinees.subgroup, minlength=len(names)) / len(examinees)
    return [
        replace(tables.get(name, SubgroupSettings()), name=name, share=share or None)
        for name, share in zip(names, shares.tolist(), strict=True)
    ]


def _named(written: str, names: Sequence[str]) -> str:
    """A table's name cannot have every sign that a file's value can, so only letters and digits count."""

    def key(text: str) -> str:
        return re.sub(r"[\W_]", "", text.casefold())

    found = [written] if written in names else [name for name in names if key(name) == key(written)]
    if len(found) > 1:
        raise InputError(f"it could mean {' or '.join(found)}; give those plainer names in the file")
    if not found:
        raise unknown("subgroup of the file", written, names)
    return found[0]


def _check_answers_in_pools(parts: Sequence[Subgroup], examinees: Examinees, bank: Bank) -> None:
    for number, part in enumerate(parts):
        if part.pool and examinees.answers is not None:
            rows = np.flatnonzero(examinees.subgroup == number)
            is_blank = (examinees.answers[np.ix_(rows, bank.origin[part.pool.has])] == NO_ANSWER).all(axis=1)
            if is_blank.any():
                raise InputError(
                    f"subgroup.{part.settings.name}.items: the examinee in row "
                    f"{examinees.lines[rows[is_blank.argmax()]]} answers none of those items; widen it"
                )
