"""tuned.toml: the winners, as an ordinary study that repeats their confirmation."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import tomli_w

from cct.methods.combination import OWN_METHODS
from cct.methods.own import is_own
from cct.methods.selectors import BEST
from cct.settings import HELD_OUT
from cct.settings.shared import PATH_SETTINGS
from sweep.design.study import SETTINGS_TABLES, Key, Study
from sweep.design.study_file import StudyFile
from sweep.store.files import checksum
from sweep.store.runs import WINNER
from sweep.tuning.cells import DRAW, SUBSET, N, TunedCell
from sweep.tuning.goal import Goal
from sweep.tuning.ranges import Point
from sweep.tuning.sizes import Sizes

SIGNATURE = b"# Written by sweep tune, which replaces this file unless you have edited it. Checksum: "


def tuned_study(
    study: Study, winners: Mapping[TunedCell, Point], sizes: Mapping[TunedCell, Sizes]
) -> dict[str, Any]:
    """Its content. What the winners share is in the tables, and the rest in one factor's levels."""
    designs = {
        cell.name: {key: _written(key, value, study.file) for key, value in cell.settings(point).items()}
        for cell, point in winners.items()
    }
    first, *others = designs.values()
    shared = {key: value for key, value in first.items() if all(one.get(key) == value for one in others)}
    shared |= {key: one[key] for one in designs.values() for key in one if not key.setting.is_factor}
    finals = {cell: sizes[cell].final for cell in winners}
    cell = next(iter(winners))
    shared |= {SUBSET: sizes[cell].final_subset} | ({} if finals[cell].n is None else {N: finals[cell].n})
    draws = list(dict.fromkeys(draw for final in finals.values() for draw in final.draws))
    if draws != [DRAW.setting.default]:
        shared[DRAW] = draws if len(draws) > 1 else draws[0]
    content: dict[str, Any] = {"name": f"{study.name[:94]}-tuned", "seed": study.seed, "keep": "summary"}
    for table in SETTINGS_TABLES:
        content[table] = {key.name: value for key, value in shared.items() if key.table == table}
    if others:
        levels = {
            name: {str(key): value for key, value in one.items() if key not in shared}
            for name, one in designs.items()
        }
        content["factor"] = {WINNER: levels}
    unused = {cell.name: [draw for draw in draws if draw not in finals[cell].draws] for cell in winners}
    if exclusions := [{WINNER: name, str(DRAW): own} for name, own in unused.items() if own]:
        content["exclude"] = exclusions
    return content | {name: table for name, table in study.file.content.items() if name == "report"}


def _written(key: Key, value: Any, file: StudyFile) -> Any:
    if value is None:
        return "none"
    if not key.setting.is_factor:
        return file.content[key.table][key.name]
    if isinstance(value, int | float) or value in file.objects:
        return value
    if key.name in PATH_SETTINGS and (key.name, value) != ("form", BEST):
        return _absolute(file.source(value))
    if key.name in OWN_METHODS and is_own(value):
        path, _, function = value.rpartition(":")
        return f"{_absolute(file.source(path))}:{function}"
    return list(value) if isinstance(value, tuple) else str(value)


def _absolute(path: Path) -> str:
    # Not the file's own link: the name that the user gave it tells its format.
    return (path.parent.resolve() / path.name).as_posix()


def encoded(content: Mapping[str, Any], goal: Goal) -> bytes:
    heading = f"# The {goal} that the search found.\n"
    if content["simulees"]["subset"] == HELD_OUT:
        heading += (
            "# This study repeats the confirmation. A higher n adds fresh simulees, whereas without subset\n"
            "# it would test those that the search saw.\n"
        )
    body = f"{heading}\n{tomli_w.dumps(content)}".encode()
    return SIGNATURE + checksum(body).encode() + b"\n" + body


def is_ours(path: Path) -> bool:
    """Whether it is a tuned.toml as we wrote it."""
    if path.is_symlink() or not path.is_file():
        return False
    first, _, body = path.read_bytes().replace(b"\r\n", b"\n").partition(b"\n")
    return first == SIGNATURE + checksum(body).encode()
