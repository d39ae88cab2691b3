"""Renders sections as one offline page, and writes it with its figures and tables.

On the way, wide tables are split into parts (`parts_of`).
"""

import base64
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from sweep.analysis.designs import ResultsByDesign
from sweep.design.study import Wording
from sweep.reporting.blocks import Chart, Section, Table
from sweep.reporting.drawing import Spec
from sweep.reporting.images import SCRIPT, finished, render
from sweep.reporting.terms import terms_in
from sweep.reporting.words import heading
from sweep.store.report_files import FOLDER, ReportFiles, marked_out_of_date, prefix_of
from sweep.store.storage import Location
from sweep.text.tables import cell_text, csv_text

MAX_EMBEDDED = 500_000  # bytes of a file that a link holds

PAGE_WIDTH, LABEL_WIDTH, PADDING = 112, 40, 3  # in characters
WORDY = 30  # a longer cell is prose, which wraps


def write_page(
    designs: ResultsByDesign, page: str, title: str, made: Iterable[Section], is_large: bool
) -> Location:
    """Writes a page into the report's folder, with its figures and its tables as CSV, and returns its path.

    `page` is the file's name. Each figure is drawn while the next section is made, where `is_large` lets
    other processes draw.
    """
    results, prefix, sections, specs = designs.results, prefix_of(page), list[Section](), dict[str, Spec]()

    def charts() -> Iterator[tuple[str, Spec]]:
        for part in (part for part in made if part.blocks):
            sections.append(part)
            for chart in (
                block for block in part.blocks if isinstance(block, Chart) and block.name not in specs
            ):
                specs[chart.name] = finished(chart, designs.wording.scale)
                yield chart.name, specs[chart.name]

    images = render(charts(), is_large=is_large)
    files = {f"figures/{prefix}{name}": data for name, data in images.items() if name != SCRIPT}
    sections.sort(key=lambda part: not part.is_open)
    for table in (block for part in sections for block in part.blocks if isinstance(block, Table)):
        # Without the byte-order mark, Excel misreads accents.
        files[f"tables/{prefix}{table.name}.csv"] = csv_text(table.frame).encode("utf-8-sig")
    if not results.is_complete:
        title += " (partial)"
    environment = Environment(
        loader=PackageLoader(__package__ or "", "."), autoescape=True, undefined=StrictUndefined
    )
    environment.filters |= {
        "parts": partial(parts_of, wording=designs.wording),
        "kind": lambda block: type(block).__name__,
    }
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    html = (
        environment.get_template("page.html")
        .render(
            title=title,
            overrides=results.overrides,
            sections=sections,
            terms=terms_in(designs, sections),
            prefix=prefix,
            embedded=partial(_embedded, files),
            figures={name: _packed(spec) for name, spec in specs.items()},
            vega=images[SCRIPT].decode(),
        )
        .encode()
    )
    files[page] = html if results.is_current else marked_out_of_date(html)
    report = ReportFiles(results.run.store.storage)
    report.write(page, files, results.key if results.is_current else None)
    return results.folder / FOLDER / page


def _embedded(files: dict[str, bytes], name: str) -> str | None:
    is_small = len(data := files[name]) <= MAX_EMBEDDED
    return f"data:text/csv;base64,{base64.b64encode(data).decode()}" if is_small else None


def _packed(spec: Spec) -> Spec:
    """With its rows as columns of a few digits, which take a fifth of the room."""
    rows = spec["data"]["values"]
    columns = {
        name: [float(f"{row[name]:.6g}") if isinstance(row[name], float) else row[name] for row in rows]
        for name in (rows[0] if rows else ())
    }
    return spec | {"data": columns}


class Part(NamedTuple):
    """Some rows and columns of a table, as texts, for one HTML table on the page."""

    headings: list[str]  # the first is that of the rows' names
    is_number: list[bool]
    rows: list[list[str]]
    is_amiss: list[bool]
    is_wordy: bool
    title: str


def parts_of(table: Table, wording: Wording) -> list[Part]:
    """Lays a table out so that no screen or paper cuts it off: in parts, each with the rows' names."""
    frame = table.frame.head(table.max_rows).reset_index(drop=True)
    worded = partial(heading, wording=wording)
    if "result" in frame and "meaning" not in frame:
        frame["result"] = frame["result"].map(worded)
    if table.by is None:
        return _parts(table, frame, "", worded)
    groups = frame.drop(columns=table.by).groupby(frame[table.by], sort=False)
    has_titles = len(groups) > 1
    return [
        part
        for title, rows in groups
        for part in _parts(table, rows, str(title) if has_titles else "", worded)
    ]


def _parts(table: Table, frame: pd.DataFrame, title: str, worded: Callable[[str], str]) -> list[Part]:
    is_number = {name: pd.api.types.is_numeric_dtype(frame[name]) for name in frame}
    count = table.labels or max(1, next((at for at, numeric in enumerate(is_number.values()) if numeric), 1))
    texts = {str(name): list(map(cell_text, frame[name])) for name in frame}
    names, columns = list(texts)[:count], _with_errors({name: texts[name] for name in list(texts)[count:]})
    columns = {name: cells for name, cells in columns.items() if any(cells)}
    labels = [_joined([texts[name][row] for name in names]) for row in range(len(frame))]
    is_wordy = any(len(cell) > WORDY for cells in columns.values() for cell in cells)
    room = PAGE_WIDTH - min(LABEL_WIDTH, max(map(len, [*labels, *names])))
    groups: list[list[str]] = [[]]
    used = 0
    for name, cells in columns.items():
        width = PADDING + max(map(len, [*cells, *re.split("[ _]", worded(name))]))
        if used + width > room and groups[-1] and not is_wordy:
            groups, used = [*groups, []], 0
        groups[-1].append(name)
        used += width
    return [
        Part(
            [_joined(names), *map(worded, group)],
            [False, *(is_number[name] for name in group)],
            [[label, *(columns[name][row] for name in group)] for row, label in enumerate(labels)],
            [bool(table.is_amiss and table.is_amiss[row]) for row in frame.index],
            is_wordy,
            title,
        )
        for group in groups
    ]


def _joined(labels: list[str]) -> str:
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
