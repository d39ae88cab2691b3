"""Lays a table out so that no screen or paper cuts it off: in parts, each with the rows' names."""

import re
from typing import NamedTuple

import pandas as pd

from sweep.reporting.blocks import Table
from sweep.text.tables import cell_text

PAGE_WIDTH, LABEL_WIDTH, PADDING = 112, 40, 3  # in characters
WORDY = 30  # a longer cell is prose, which wraps


class Part(NamedTuple):
    headings: list[str]  # the first is that of the rows' names
    is_number: list[bool]
    rows: list[list[str]]
    is_amiss: list[bool]
    is_wordy: bool
    title: str


def parts_of(table: Table) -> list[Part]:
    frame = table.frame.head(table.max_rows).reset_index(drop=True)
    if table.by is None:
        return _parts(table, frame, "")
    groups = frame.drop(columns=table.by).groupby(frame[table.by], sort=False)
    return [part for title, rows in groups for part in _parts(table, rows, str(title) * (len(groups) > 1))]


def _parts(table: Table, frame: pd.DataFrame, title: str) -> list[Part]:
    is_number = {name: pd.api.types.is_numeric_dtype(frame[name]) for name in frame}
    count = table.labels or max(1, next((at for at, one in enumerate(is_number.values()) if one), 1))
    texts = {str(name): list(map(cell_text, frame[name])) for name in frame}
    names, columns = list(texts)[:count], _with_errors({name: texts[name] for name in list(texts)[count:]})
    labels = [joined([texts[name][row] for name in names]) for row in range(len(frame))]
    is_wordy = any(len(cell) > WORDY for cells in columns.values() for cell in cells)
    room = PAGE_WIDTH - min(LABEL_WIDTH, max(map(len, [*labels, *names])))
    groups: list[list[str]] = [[]]
    used = 0
    for name, cells in columns.items():
        width = PADDING + max(map(len, [*cells, *re.split("[ _]", name)]))
        if used + width > room and groups[-1] and not is_wordy:
            groups, used = [*groups, []], 0
        groups[-1].append(name)
        used += width
    return [
        Part(
            [joined(names), *group],
            [False, *(is_number[name] for name in group)],
            [[label, *(columns[name][row] for name in group)] for row, label in enumerate(labels)],
            [bool(table.is_amiss and table.is_amiss[row]) for row in frame.index],
            is_wordy,
            title,
        )
        for group in groups
    ]


def joined(labels: list[str]) -> str:
    return " · ".join(label or "\N{EN DASH}" for label in labels).removesuffix(" · \N{EN DASH}")


def _with_errors(columns: dict[str, list[str]]) -> dict[str, list[str]]:
    """A standard error goes into brackets after its value."""
    merged = dict(columns)
    for name in columns:
        for errors in (merged.pop(name + end) for end in ("_se", "_mcse") if name + end in merged):
            merged[name] = [
                f"{value} ({_like(error, value)})" if error else value
                for value, error in zip(columns[name], errors, strict=True)
            ]
    return merged


def _like(error: str, value: str) -> str:
    """With the value's decimals, unless it would then be 0."""
    rounded = f"{float(error):.{len(value.partition('.')[2])}f}"
    return rounded if float(rounded) and "." in value else error
