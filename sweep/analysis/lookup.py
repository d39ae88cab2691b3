"""Finds the levels and the design that a user has named."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
import pandas as pd

from cct.errors import InputError, unknown
from sweep.analysis.choosing import choose
from sweep.analysis.designs import ResultsByDesign
from sweep.design.study import ALL_KEYS, value_text
from sweep.text.quantities import counted

Named = str | Sequence[str] | Mapping[str, object]  # as KEY=VALUE texts, or values by key
CHOSEN = "chosen"


class Chosen(NamedTuple):
    design: int
    condition: str  # of one of its draws


def texts_of(named: Named) -> list[str]:
    if isinstance(named, Mapping):
        return [f"{key}={value_text(value)}" for key, value in named.items()]
    return [named] if isinstance(named, str) else list(named)


def level_named(designs: ResultsByDesign, text: str, option: str) -> tuple[str, str]:
    """The factor, and the label of the level that was named by its label or by its value."""
    key, equals, written = (part.strip() for part in text.partition("="))
    if not equals:
        raise InputError(
            f"{option} {text}: write it as KEY=VALUE; the factors are {', '.join(designs.factors)}"
        )
    factor = designs.factor_named(key)
    labels = designs.all_factors[factor]
    if written in labels:
        return factor, written
    record = next(one for one in designs.results.record["factors"] if one["name"] == factor)
    for setting in (one for one in ALL_KEYS if one.column == factor):
        for candidate in (written, pd.to_numeric(written, errors="coerce")):
            with suppress(InputError, ValueError, KeyError):
                values = [value_text(level[str(setting)]) for level in record["values"]]
                return factor, labels[values.index(value_text(setting.setting.parse(candidate)))]
    raise unknown(f"level of {factor}", written, labels)


def _winners(designs: ResultsByDesign, require: Sequence[str]) -> list[int]:
    """What `choose` puts first for each cut and population, where that meets the limits."""
    choice = choose(designs, require)
    meets = choice.table.groupby("within")["meets"].first()
    return [leader.design for within, leader in choice.leaders.items() if meets[within]]


def design_named(designs: ResultsByDesign, named: Named, require: Sequence[str] = ()) -> Chosen:
    """By a condition's id or its beginning, by levels, or as CHOSEN under the limits.

    Of the departures left open, it has none.
    """
    texts, ids = texts_of(named), designs.results.summary["condition"]
    rows = np.ones(len(ids), np.bool_)
    found = np.ones(len(designs), np.bool_)
    for text in texts:
        if text == CHOSEN:
            if require and len(designs) > 1:
                found &= np.isin(np.arange(len(designs)), winners := _winners(designs, require))
                if not winners:
                    raise InputError(f"--design {CHOSEN}: no design meets the limits; see sweep choose")
        elif "=" in text:
            factor, label = level_named(designs, text, "--design")
            found &= (designs.levels[factor] == label).to_numpy()
        else:
            rows &= ids.str.startswith(text.strip().lower()).to_numpy()
    members = np.where((designs.members >= 0) & rows[designs.members], designs.members, -1)
    left = designs.distinct(np.flatnonzero(found & (members >= 0).any(axis=1)).tolist())
    if not left:
        raise InputError(
            f"--design {' '.join(texts)}: no finished design matches. Give a condition's id, as in summary, "
            f"or KEY=VALUE for the factors: {', '.join(designs.factors) or '(none)'}"
        )
    free = [name for name in designs.factors if designs.levels[name].iloc[left].nunique() > 1]
    if wanted := [name for name in free if name not in designs.departure_factors]:
        options = (f"{name} ({', '.join(designs.levels[name].iloc[left].unique()[:8])})" for name in wanted)
        raise InputError(
            f"{counted(len(left), 'design')} could be meant; add --design KEY=VALUE for {', '.join(options)}"
        )
    design = min(left, key=designs.departs)
    return Chosen(design, ids.iloc[members[design][members[design] >= 0][0]])
