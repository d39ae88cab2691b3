"""Writes the parts of the manual that follow from declarations: python -m sweep.reference docs/reference

Without a folder, it prints the page of settings.
"""

import re
import sys
from dataclasses import MISSING
from itertools import groupby
from pathlib import Path

from cct.settings import SubgroupSettings
from cct.settings.declare import RANDOM, Setting, distribution
from sweep.metrics.column import Column, Metric
from sweep.metrics.settings import SETTINGS_TABLES, SUBGROUP, value_text
from sweep.metrics.summary import SUMMARY
from sweep.metrics.tables import TABLES

INTRODUCTION = """# Settings

These are all the settings of a [study file](../how-to/study.md). A setting that does not apply to a condition
is ignored, and is null in the results. A setting without a default also takes `"none"`, so that leaving it
out can be a level of a factor.
"""
DISTRIBUTION = "a [distribution](../how-to/study.md#distributions)"
SHARPER = "[Sharper estimates](../methods/estimates.md#sharper-estimates)"
# In tables.md, a table's columns stand between two such marks.
_COLUMNS = re.compile(r"(<!-- columns of (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def default_text(setting: Setting) -> str:
    """Writes a setting's default for the manual: its value, "required", or nothing if it is None."""
    if setting.default is MISSING:
        return "required"
    return "" if setting.default is None else f"`{value_text(setting.default)}`"


def settings_page() -> str:
    """Writes the Markdown of settings.md, with a row for each setting of a study file."""
    lines = [INTRODUCTION]
    for table, section in (SETTINGS_TABLES | {f"{SUBGROUP}.NAME": SubgroupSettings}).items():
        lines += [
            f"## `[{table}]`\n",
            "| setting | meaning | values | default | applies when |",
            "|---" * 5 + "|",
        ]
        # Neighbours with the same meaning share a row.
        for _, alike in groupby(section.declared().items(), lambda entry: entry[1].help):
            lines.append(_setting_row(dict(alike)))
        lines.append("")
    return "\n".join(lines)


def _setting_row(alike: dict[str, Setting]) -> str:
    setting, *others = alike.values()
    names = ", ".join(f"`{name}`" for name in alike)
    values = setting.kind.description.replace(distribution(*RANDOM).description, DISTRIBUTION)
    values += "" if setting.is_factor else "; never a factor"
    when = setting.when.description if setting.when else ""
    return f"| {names} | {setting.help} | {'' if others else values} | {default_text(setting)} | {when} |"


def with_columns(page: str) -> str:
    """Gives the text of tables.md, with its lists of columns written anew."""
    return _COLUMNS.sub(lambda match: f"{match[1]}{_columns_text(match[2])}\n{match[3]}", page)


def _columns_text(table: str) -> str:
    row, columns, _ = TABLES[table]
    lines = [f"There is one row for each {row}.\n"]
    if table == "summary":
        return "\n".join(lines + _summary_rows([column for column in columns if isinstance(column, Metric)]))
    lines += ["| column | meaning |", "|---|---|"]
    lines += [f"| {_name(column)} | {column.meaning} |" for column in columns if column not in SUMMARY]
    if metrics := [_name(column) for column in columns if column in SUMMARY]:
        lines.append(f"| {', '.join(metrics)} | As in `summary`. |")
    return "\n".join(lines)


def _summary_rows(metrics: list[Metric]) -> list[str]:
    sharper = ", ".join(_name(metric) for metric in metrics if metric.sharpens)
    return [
        "| column | meaning |",
        "|---|---|",
        *(
            f"| {_name(metric)}{' †' if metric.needs_one_cut else ''} | {metric.meaning} |"
            for metric in metrics
            if not metric.sharpens
        ),
        f"| {sharper} | {SHARPER} of the columns with those names, and null where they are. |",
    ]


def _name(column: Column) -> str:
    return f"`{column.name}`" + (" ±" if column.has_error else "")


if __name__ == "__main__":
    if len(sys.argv) == 1:
        print(settings_page(), end="")
    else:
        settings, tables = (Path(sys.argv[1], name) for name in ("settings.md", "tables.md"))
        settings.write_text(settings_page(), "utf-8", newline="\n")
        tables.write_text(with_columns(tables.read_text("utf-8")), "utf-8", newline="\n")
