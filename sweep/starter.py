"""What `sweep init` writes."""

import json
import os
import re
import textwrap
from pathlib import Path
from typing import Any

from cct.errors import InputError, unknown
from cct.settings.declare import Setting
from sweep.metrics.settings import SETTINGS_TABLES
from sweep.papers.catalogue import BUILT_IN_FOLDER, built_in_studies
from sweep.store.folder import Folder

HEAD = """# A study for cct-sweep. It runs as it is: sweep run {file}
# A list is a factor, and all factors are crossed. Lines that start with # show the other settings.

# Seeds every random draw.
seed = 1
# What to store: summary, simulees (also a row per simulee) or paths (also a row per administered item).
keep = "simulees"
"""
TAIL = """# With these lines, the population has two subgroups, and a tenth of the items are harder for one.
# [subgroup.reference]
# share = 0.8
# [subgroup.focal]
# share = 0.2
# dif = 0.4
# dif_items = 0.1

# With these lines, sweep tune searches each cell for the shortest test within the limits.
# [tune]
# require = ["error_rate<=0.06"]
# vary = { test.alpha = [0.005, 0.4], test.max_items = [20, 80] }

# With these, the report uses your own scale, and your own names for the classes.
# [report]
# scale = { name = "T", mean = 50, sd = 10 }
# classes = ["negative", "positive"]
"""
CHOSEN: dict[str, Any] = {
    "n": 5000,
    "model": "3pl",
    "size": 300,
    "a": "lognormal(0.38, 0.25)",
    "selector": ["fi-bound", "fi-ability", "elr"],
    "cut": [0, 1],
    "max_items": 60,
    "delta": 0.2,
}


def write_starter(built_in: str | None, path: Path | None) -> list[Path]:
    """Writes a study file to start from, and returns the paths of the files that it wrote.

    It is the study `built_in` with the files that it reads, or for None a study with comments on every
    setting. `path` is a file or a folder, and None is the current folder. Nothing is overwritten.
    """
    if built_in is not None and built_in not in built_in_studies():
        raise unknown("built-in study", built_in, built_in_studies())
    if path is None or path.is_dir():
        path = (path or Path()) / f"{built_in or 'study'}.toml"
    text = (
        (BUILT_IN_FOLDER / f"{built_in}.toml").read_text("utf-8") if built_in else _commented_study(path.name)
    )
    data = {
        path.parent / name: (BUILT_IN_FOLDER / name).read_bytes()
        for name in re.findall(r'"(stand-in\S+\.csv)"', text)
    }
    files = {path: text.encode()} | {
        file: content
        for file, content in data.items()
        if not (file.is_file() and file.read_bytes() == content)
    }
    for file in files:
        if os.path.lexists(file):
            raise InputError(f"{file} exists already; move it, or give --out another place")
    try:
        # The study last, as it is what blocks another try.
        Folder(path.parent).write({file.name: content for file, content in reversed(files.items())})
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}; give --out another place") from None
    return list(files)


def _commented_study(file: str) -> str:
    lines = [HEAD.format(file=file)]
    for table, section in SETTINGS_TABLES.items():
        lines.append(f"[{table}]")
        for name, setting in section.declared().items():
            when = f" Applies when: {setting.when.description}." if setting.when else ""
            lines += textwrap.wrap(
                f"{setting.help}{when} Takes {setting.kind.description}.",
                100,
                initial_indent="# ",
                subsequent_indent="# ",
            )
            lines += [
                f"{name} = {json.dumps(CHOSEN[name])}" if name in CHOSEN else f"# {name} = {_usual(setting)}",
                "",
            ]
    return "\n".join([*lines, TAIL])


def _usual(setting: Setting) -> str:
    return '"none"' if setting.default is None else json.dumps(setting.default, default=str)
