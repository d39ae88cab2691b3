"""Explains the factors, methods and columns that a page names."""

import re
from collections.abc import Iterator, Sequence

from cct.methods.combination import METHODS
from sweep.analysis.designs import ResultsByDesign
from sweep.metrics.settings import ALL_KEYS
from sweep.metrics.summary import METRICS
from sweep.metrics.tables import TABLES
from sweep.reporting.blocks import Answer, Block, Chart, Explorer, Notice, Points, Section, Table
from sweep.reporting.words import meaning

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


def terms_in(designs: ResultsByDesign, sections: Sequence[Section]) -> dict[str, str]:
    """Gives the meaning of each technical name in these sections, in the order of the alphabet."""
    tables = (TABLES[name].columns for name in ("content", "blueprint"))
    meanings = {column.name: column.meaning for columns in tables for column in columns if "_" in column.name}
    meanings |= {name: meaning(name, designs.wording) for name in METRICS}
    for kind, methods in METHODS.items():
        used = (name for name in designs.settings[kind].dropna().unique() if name in methods)
        meanings |= {name: f"{methods[name].help} ({_KINDS[kind]})." for name in used}
    meanings = {name: text for name, text in meanings.items() if name not in _PLAIN}
    factors = {factor.name: factor.settings for factor in designs.results.record.factors}
    for key in ALL_KEYS:
        if factors.get(key.column) == [str(key)] or ("_" in key.column or key.column in _GREEK):
            # Any further sentence says how to write the setting.
            meanings.setdefault(key.column, re.split(r"(?<=\.) (?=[A-Z])", key.setting.help)[0])
    for name in (name for name in designs.factors if name not in meanings):
        meanings[name] = f"A factor of this study, whose levels set {', '.join(factors[name])}."
    text = "\n".join(
        dict.fromkeys(text for part in sections for block in part.blocks for text in _texts(block))
    )
    return {
        name: meanings[name][0].upper() + meanings[name][1:].replace("`", "")
        for name in sorted(meanings)
        if name in text and re.search(_pattern(name), text, re.MULTILINE)
    }


def _pattern(name: str) -> str:
    """An everyday word must stand as a factor or a heading does, and beta(2, 8) is a distribution."""
    end = r"(?= \(| =|$)" if name in _EVERYDAY else r"(?![\w(-])"
    return rf"(?<![\w-]){re.escape(name)}{end}"


def _texts(block: Block) -> Iterator[str]:
    match block:
        case str():
            yield block
        case Notice():
            yield block.text
        case Points() | Answer():
            yield from block.texts
        case Chart():
            yield block.caption
        case Explorer():
            yield from (column["name"] for column in block.content["columns"] if column["is_key"])
        case Table() if block.max_rows:
            yield from map(str, block.frame.columns)
            yield from map(
                str, block.frame.head(block.max_rows).select_dtypes(exclude="number").to_numpy().ravel()
            )
