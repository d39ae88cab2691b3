"""Finds a study, reads its TOML and applies `--set`."""

import json
import os
import re
import tomllib
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any

from cct.errors import InputError, located, unknown
from cct.settings.declare import names_file
from sweep.inputs.formats import File
from sweep.inputs.text import decode, read_bytes, split_sheet
from sweep.store.storage import Address, Location

MAX_BYTES = 10 * 2**20

StudySource = str | os.PathLike[str] | Mapping[str, Any]


@dataclass(frozen=True)
class StudyFile:
    """A study as it was read, from TOML or a dict, before its content is checked."""

    place: str  # how messages name it
    folder: Path  # what its paths are relative to
    content: dict[str, Any]
    objects: dict[str, Any]  # DataFrames and functions passed from Python, by the text that stands for them
    path: Path | None = None  # a dict has none
    is_built_in: bool = False
    overrides: tuple[str, ...] = ()  # as KEY=VALUE; `content` includes them
    as_written: "StudyFile | None" = None  # the study without its overrides, if it has any
    remarks: tuple[str, ...] = ()  # on how its text was decoded

    def source(self, written: str) -> Any:
        """What a text in the study names: an object passed from Python, or else a path from its folder."""
        return self.objects[written] if written in self.objects else self.folder / user_path(written)

    def beside_bank(self, written: str, bank_encoding: str | None, notes: dict[str, None]) -> File:
        """A file that speaks of the bank's items. What is remarked on opening it goes into `notes`."""

        def note(text: str) -> None:
            notes[f"{written}: {text}"] = None

        return File(self.source(written), note, bank_encoding=bank_encoding)


def user_path(text: str | os.PathLike[str]) -> Path:
    """A path that a user gave, with ~ expanded. An address such as s3://bucket raises InputError."""
    # A Path has lost one of the two slashes. A single letter is a drive of Windows.
    if scheme := re.match(r"[a-zA-Z][\w+.:-]+:(?=[/\\])", os.fspath(text)):
        raise InputError(
            f"{scheme[0]}// addresses are not supported here; give a path on a local or mounted disk. "
            "Results can also be at s3://, gs:// or az://"
        )
    # Path.expanduser() raises for a name such as ~draft, which is no user's home.
    return Path(os.path.expanduser(text))  # noqa: PTH111


def user_location(text: str | os.PathLike[str]) -> Location:
    """Where a user wants results: at a path, or at an address on an object store."""
    return Address.parse(os.fspath(text)) or user_path(text)


def read_study_file(
    source: StudySource,
    overrides: Sequence[str] | Mapping[str, Any] = (),
    built_in: Mapping[str, Path] | None = None,
) -> StudyFile:
    """Reads a study from a TOML file, a built-in study's name or a dict, and applies the overrides.

    `overrides` holds "key=value" texts, or values by dotted key. `built_in` studies go by name.
    """
    objects: dict[str, Any] = {}
    if isinstance(source, Mapping):
        study = StudyFile("study", Path(), {"name": "study"} | _plain(source, objects), objects)
    else:
        built_in = built_in or {}
        path = _find(source, built_in)
        remarks: list[str] = []
        with located(source):
            try:
                content = tomllib.loads(decode(read_bytes(path, MAX_BYTES), remarks.append))
            except tomllib.TOMLDecodeError as error:
                raise InputError(
                    f"not valid TOML: {error}. Text needs straight quotes ('single' for a path with "
                    "backslashes), and numbers a decimal point, as in 0.5"
                ) from None
        study = StudyFile(
            str(source),
            path.parent,
            {"name": path.stem} | content,
            objects,
            path,
            path.resolve() in map(Path.resolve, built_in.values()),
            remarks=tuple(f"{path.name}: {remark}" for remark in remarks),
        )
    if not overrides:
        return study
    if isinstance(overrides, Mapping):
        pairs = [(key, _plain(value, objects)) for key, value in overrides.items()]
    else:
        pairs = list(map(_parse_override, overrides))
    texts = tuple(
        f"{key}={value if isinstance(value, str) else json.dumps(value, default=str, ensure_ascii=False)}"
        for key, value in pairs
    )
    content = deepcopy(study.content)
    for key, value in pairs:
        _override(content, key, value)
    return replace(
        study, place=f"{study.place}, with --set", content=content, overrides=texts, as_written=study
    )


def _find(source: str | os.PathLike[str], built_in: Mapping[str, Path]) -> Path:
    path = user_path(source)
    if path.is_file():
        return path
    if str(source) in built_in:
        return built_in[str(source)]
    nearby = [str(path.parent / file.name) for file in sorted(path.parent.glob("*.toml"))]
    raise unknown("study file or built-in study", source, [*built_in, *nearby])


def _plain(value: Any, objects: dict[str, Any]) -> Any:
    """A copy as TOML could have given it. What TOML cannot hold goes into `objects`, under a name."""
    if isinstance(value, Mapping):
        return {str(key): _plain(entry, objects) for key, entry in value.items()}
    if callable(value) or (hasattr(value, "to_csv") and value.ndim == 2):
        stem = getattr(value, "__name__", "function").strip("<>") if callable(value) else "DataFrame"
        names = (f"<{stem} {number}>" if number > 1 else f"<{stem}>" for number in count(1))
        return next(name for name in names if objects.setdefault(name, value) is value)
    if hasattr(value, "tolist"):
        return _plain(value.tolist(), objects)
    if isinstance(value, list | tuple | range):
        return [_plain(entry, objects) for entry in value]
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _parse_override(text: str) -> tuple[str, Any]:
    key, equals, value = (part.strip() for part in text.partition("="))
    if not equals or not key or not value:
        raise InputError(f"--set {text}: write it as KEY=VALUE, such as simulees.n=500")
    try:
        return key, tomllib.loads(f"value = {value}")["value"]
    except tomllib.TOMLDecodeError:
        if re.fullmatch(r"[-\d.]+(\s*,\s*[-\d.]+)+", value):
            raise InputError(
                f"--set {text}: write a list as [1, 2], and a number with a decimal point"
            ) from None
        if value[0] + value[-1] != "[]":
            return key, value
    # A list of bare words, as is left when the shell has taken the quotes.
    words = re.findall(r"(?:[^,()]|\((?:[^()]|\([^()]*\))*\))+|[()]", value[1:-1])
    return key, [_parse_override(f"{key}={word}")[1] for word in words]


def _override(content: dict[str, Any], key: str, value: Any) -> None:
    *tables, last = key.replace('"', "").split(".") if key.startswith("tune.") else key.split(".")
    joint = content.get("factor")
    if not tables and isinstance(joint, dict) and isinstance(levels := joint.get(last), dict):
        if str(value) in levels:
            joint[last] = {str(value): levels[str(value)]}
            return
        if last not in ("name", "seed", "keep"):
            raise unknown(f"level of {last}", value, levels)
    for depth, table in enumerate(tables):
        content.pop(".".join([*tables[depth:], last]), None)  # the same key, written in quotes
        content = content.setdefault(table, {})
        if not isinstance(content, dict):
            raise InputError(f"--set {key}: {table} is not a table; set {table} itself")
    if isinstance(value, str) and names_file(last, value):
        # A path on the command line is relative to where the command was typed.
        value = str(Path(value).absolute()) if split_sheet(Path(value))[0].exists() else value
    content[last] = value
