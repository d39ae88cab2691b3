"""The values of the settings that list items or routing cuts."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from cct.distributions import number_text
from cct.errors import InputError
from cct.settings.declare import Kind, is_of_numbers
from cct.settings.shared import THETA

_ITEMS = 'item ids, such as ["Q7", "Q12"] or "Q7, Q12"'
_ROUTE_CUTS = 'ascending numbers, such as [-0.5, 0.5]; or each stage\'s own, such as "0; -0.5, 0.5"'


@dataclass(frozen=True)
class ItemIds:
    ids: tuple[str, ...]

    def __str__(self) -> str:
        return ", ".join(self.ids)


@dataclass(frozen=True)
class RouteCuts:
    by_stage: tuple[tuple[float, ...], ...]  # for those with several modules; a single list serves them all

    def __str__(self) -> str:
        return "; ".join(", ".join(map(number_text, cuts)) for cuts in self.by_stage)


def _item_ids(value: object) -> ItemIds:
    parts = value if isinstance(value, list | tuple) else str(value).split(",")
    ids = tuple(str(part).strip() for part in parts)
    if type(value) not in (str, int, list, tuple) or not ids or not all(ids):
        raise InputError(f"{value!r} is not allowed; give {_ITEMS}")
    return ItemIds(ids)


def _route_cuts(value: object) -> RouteCuts:
    written: list[list[Any]]
    try:
        if isinstance(value, str):
            written = [list(map(float, stage.split(","))) for stage in value.split(";")]
        else:
            written = [list(value) if isinstance(value, list | tuple) else [value]]
        by_stage = tuple(tuple(map(THETA.parse, stage)) for stage in written)
    except ValueError:
        by_stage = ((),)
    if not all(cuts and all(low < high for low, high in pairwise(cuts)) for cuts in by_stage):
        raise InputError(f"{value!r} is not allowed; give {_ROUTE_CUTS}")
    return RouteCuts(by_stage)


def _is_of_ids(values: list[Any]) -> bool:
    return not any(
        isinstance(value, list) or "," in str(value) or value in ("none", None) for value in values
    )


ITEM_IDS = Kind(_item_ids, f"{_ITEMS}; a list of lists is a factor", str, _is_of_ids)
ROUTE_CUTS = Kind(_route_cuts, _ROUTE_CUTS, str, is_of_numbers)
