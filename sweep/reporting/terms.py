"""Explains each factor, method and column under the block in which it first appears."""

import re
from collections.abc import Iterator

from cct.methods.combination import METHODS
from sweep.analysis.designs import ResultsByDesign
from sweep.design.study import ALL_KEYS
from sweep.metrics.summary import METRICS
from sweep.metrics.tables import TABLES
from sweep.reporting.blocks import Block, Chart, Explorer, Notice, Points, Table

# These are everyday words too, or mean different things in different tables.
_PLAIN = {"none", "item", "count", "rate", "share", "rule", "area", "mean", "lower", "upper", "cut", "n"}
_KINDS = {
    "selector": "a way to select items",
    "stop": "a stopping rule",
    "estimator": "an estimator of theta",
    "exposure": "an exposure control",
}
_EVERYDAY = {*METHODS, "content", "prior", "confidence", "blueprint", "form", "panel"}
_GREEK = ("alpha", "beta", "delta")


class Terms:
    def __init__(self, designs: ResultsByDesign) -> None:
        tables = (TABLES[name].columns for name in ("content", "blueprint"))
        meanings = {column.name: column.meaning for own in tables for column in own if "_" in column.name}
        meanings |= {name: metric.meaning for name, metric in METRICS.items()}
        for kind, methods in METHODS.items():
            used = (name for name in designs.settings[kind].dropna().unique() if name in methods)
            meanings |= {name: f"{methods[name].help} ({_KINDS[kind]})." for name in used}
        meanings = {name: text for name, text in meanings.items() if name not in _PLAIN}
        factors = {one["name"]: one["settings"] for one in designs.results.record["factors"]}
        for key in ALL_KEYS:
            if factors.get(key.column) == [str(key)] or ("_" in key.column or key.column in _GREEK):
                meanings.setdefault(key.column, key.setting.help)
        for name in (name for name in designs.factors if name not in meanings):
            meanings[name] = f"A factor of this study, whose levels set {', '.join(factors[name])}."
        self._left = {name: text[0].upper() + text[1:].replace("`", "") for name, text in meanings.items()}

    def new_in(self, block: Block) -> list[tuple[str, str]]:
        text = "\n".join(_texts(block))
        places = {name: re.search(_pattern(name), text, re.MULTILINE) for name in self._left}
        found = sorted((place.start(), name) for name, place in places.items() if place)
        meanings = [(name, self._left.pop(name)) for _, name in found]
        return [(name, one) for name, one in meanings if one.partition(" (a")[0].lower() not in text.lower()]


def _pattern(name: str) -> str:
    """A name that is an everyday word too must stand as a factor or a heading does."""
    end = r"(?= \(| =|$)" if name in _EVERYDAY else r"(?![\w-])"
    return rf"(?<![\w-]){re.escape(name)}{end}"


def _texts(block: Block) -> Iterator[str]:
    match block:
        case str():
            yield block
        case Notice():
            yield block.text
        case Points():
            yield from (block.lead, *block.texts)
        case Chart():
            yield block.caption
        case Explorer():
            yield from (column["name"] for column in block.content["columns"] if column["is_key"])
        case Table() if block.max_rows:
            yield from map(str, block.frame.columns)
            yield from map(
                str, block.frame.head(block.max_rows).select_dtypes(exclude="number").to_numpy().ravel()
            )
