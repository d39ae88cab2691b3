"""Finds the levels and the design that a user has named."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from cct.arrays import Bools
from cct.errors import InputError, unknown
from sweep.analysis.choosing import choose
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.intervals import TAIL
from sweep.metrics.settings import value_text
from sweep.results import Results
from sweep.store.runs import TUNED_FILE, TUNED_FOLDER, WINNER
from sweep.text.quantities import counted

Named = str | Sequence[str] | Mapping[str, object]  # as KEY=VALUE texts, or values by key
CHOSEN = "chosen"


class Chosen(NamedTuple):
    """The design that a user named, for its page or its export."""

    design: int
    conditions: list[str]  # of its draws; just one, if it was named by that one's id
    tail: float = TAIL  # that its limits are judged with; lower if it was picked from many

    @property
    def condition(self) -> str:
        """The id of the draw that stands for the design, which is the first of `conditions`."""
        return self.conditions[0]


def texts_of(named: Named) -> list[str]:
    """Gives an option's value as a list of texts; a mapping becomes KEY=VALUE texts."""
    if isinstance(named, Mapping):
        return [f"{key}={value_text(value)}" for key, value in named.items()]
    return [named] if isinstance(named, str) else list(named)


def level_named(designs: ResultsByDesign, text: str, option: str) -> tuple[str, str]:
    """Reads KEY=VALUE as a factor and a level's label. VALUE is that label, or the setting's value.

    `option` is the command's option, for an error message.
    """
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(
            f"{option} {text}: write it as KEY=VALUE; the factors are {', '.join(designs.factors)}"
        )
    factor = designs.factor_named(key)
    labels = designs.all_factors[factor]
    for label in (written, ", ".join(part.strip() for part in written.strip("[]").split(","))):
        if label in labels:
            return factor, label
    record = designs.results.record.factor(factor)
    for setting in (key for key in record.keys if key.column == factor):
        for candidate in (written, pd.to_numeric(written, errors="coerce")):
            with suppress(InputError, ValueError, KeyError):
                values = [value_text(level[str(setting)]) for level in record.values]
                return factor, labels[values.index(value_text(setting.setting.parse(candidate)))]
    raise unknown(f"level of {factor}", written, labels)


def winners_beside(results: Results) -> Results | None:
    """Opens the results of the winners of a `sweep tune` in the same folder.

    None if there are none to read, or if these results show them already.
    """
    if results.record.is_tuned or not results.run.store.storage.entry(TUNED_FILE):
        return None
    with suppress(InputError):
        return Results(results.folder / TUNED_FOLDER)
    return None


def design_named(designs: ResultsByDesign, named: Named, require: Sequence[str] = ()) -> Chosen:
    """Finds the one design that --design names, or raises InputError.

    It is named by a condition's id or its beginning, by levels, or as CHOSEN under the limits in `require`.
    Where that leaves open whether reality departs from the model, the design without a departure is meant.
    """
    texts, ids = texts_of(named), designs.results.summary["condition"]
    rows = np.ones(len(ids), np.bool_)
    found = np.ones(len(designs), np.bool_)
    for text in (text for text in texts if text != CHOSEN):
        if "=" in text and not designs.all_factors:
            raise InputError(f"--design {text}: this study has only one design; write --design {CHOSEN}")
        if "=" in text:
            found &= _has_level(designs, text)
        else:
            rows &= ids.str.startswith(text.strip().lower()).to_numpy()
    members = np.where((designs.members >= 0) & rows[designs.members], designs.members, -1)
    left = np.flatnonzero(found & (members >= 0).any(axis=1)).tolist()
    if not left:
        raise InputError(
            f"--design {' '.join(texts)}: no finished design matches. Give a condition's id, as in summary, "
            f"or KEY=VALUE for the factors: {', '.join(designs.factors) or '(none)'}"
        )
    left = designs.one_of_each_test([design for design in left if not designs.departs(design)] or left)
    is_chosen = CHOSEN in texts and bool(require) and len(designs.all_distinct) > 1
    tails = _winners(designs, require, left) if is_chosen else dict.fromkeys(left, TAIL)
    left = designs.distinct(tails)
    if len(left) > 1:
        levels = {name: designs.levels[name].iloc[left].unique() for name in designs.factors}
        given = [name for name in levels if not is_chosen or name not in designs.chosen_factors]
        options = (f"{name} ({'; '.join(levels[name][:8])})" for name in given if len(levels[name]) > 1)
        limits = ", or give --require" if CHOSEN in texts and not require else ""
        raise InputError(
            f"{counted(len(left), 'design')} could be meant; add --design KEY=VALUE for "
            f"{', '.join(options)}{limits}"
        )
    (design,) = left
    chosen = Chosen(design, ids.iloc[members[design][members[design] >= 0]].tolist(), tails[design])
    if not is_chosen and set(texts) <= {CHOSEN}:
        _refuse_if_untuned(designs.results, chosen.condition)
    return chosen


def _has_level(designs: ResultsByDesign, text: str) -> Bools:
    """The winners of a search have one factor, whose labels hold the levels of the study's own."""
    if WINNER in designs.factors:
        level = " = ".join(part.strip() for part in text.removeprefix("test.").split("=", 1))
        if any(found := [f", {level}, " in f", {label}, " for label in designs.levels[WINNER]]):
            return np.array(found)
    factor, label = level_named(designs, text, "--design")
    return np.asarray(designs.levels[factor] == label)


def _winners(designs: ResultsByDesign, require: Sequence[str], among: list[int]) -> dict[int, float]:
    """What `choose` puts first for each cut and population, where that meets the limits; with its `tail`."""
    leaders = [
        leader._replace(design=design)
        for leader in choose(designs, require).leaders.values()
        for design in among
        if design == leader.design or (designs.is_robust and design in designs.in_scenarios(leader.design))
    ]
    if found := {
        leader.design: leader.tail for leader in leaders if all(verdict.meets for verdict in leader.verdicts)
    }:
        return found
    missed = [str(verdict) for leader in leaders[:1] for verdict in leader.verdicts if not verdict.meets]
    nearest = ""
    if missed:
        nearest = f". The nearest is {designs.label(leaders[0].design, designs.factors)}. {' '.join(missed)}"
    raise InputError(
        f"--design {CHOSEN}: no design that you named is chosen under the limits; see sweep choose{nearest}"
    )


def _refuse_if_untuned(results: Results, condition: str) -> None:
    winners = winners_beside(results)
    if (
        winners is not None
        and not winners.record.is_withdrawn
        and condition not in set(winners.summary["condition"])
    ):
        raise InputError(
            f"{results.folder} shows the study as it is written, and the winner of sweep tune is in "
            f"{winners.folder}. Name that folder, or give --design {condition} for the untuned design"
        )
