"""Checks a study file, and sorts it into fixed values, factors, exclusions and the wording of its report."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

from cct.errors import InputError, located, unknown
from cct.settings import SubgroupSettings
from cct.settings.declare import integer, number, text
from sweep.design.study_file import StudyFile
from sweep.metrics.settings import ALL_KEYS, SETTINGS_TABLES, SUBGROUP, Key, section_of, value_text
from sweep.metrics.tables import RESERVED_COLUMNS, Keep

TOP_KEYS = (
    "name",
    "seed",
    "keep",
    "partition_by",
    *SETTINGS_TABLES,
    SUBGROUP,
    "factor",
    "exclude",
    "tune",
    "report",
)
# Natural names for a [factor.*] table. Its labels then take the place of the file's name in the tables.
FILE_FACTORS = ("blueprint", "form", "panel")

SCALE_EXAMPLE = '{ name = "T", mean = 50, sd = 10 }'
_NAME = text("a name, in quotes")


@dataclass(frozen=True)
class Level:
    """One level of a factor: its label in the results, and the value that it gives each of its settings."""

    label: str
    values: dict[Key, Any]


@dataclass(frozen=True)
class Factor:
    """Something that a study varies: one setting, or several together in a [factor.*] table."""

    name: str  # its result column
    levels: tuple[Level, ...]
    key: Key | None  # the one setting that it varies; None for a [factor.*] table
    is_named: bool  # its labels were written, and not made from the values

    @property
    def keys(self) -> set[Key]:
        """The settings that any of its levels gives a value."""
        return {key for level in self.levels for key in level.values}


@dataclass(frozen=True)
class Study:
    """A checked study file: its fixed settings, its factors, and the combinations that it leaves out."""

    name: str
    seed: int
    keep: Keep
    partition_by: tuple[str, ...]  # factors, or the columns of settings
    fixed: dict[Key, Any]
    factors: tuple[Factor, ...]
    exclusions: tuple[dict[int, set[int]], ...]  # each: by a factor's position, the levels that match
    file: StudyFile

    @property
    def keys(self) -> list[Key]:
        """The settings that it gives a value, in some cell or in all."""
        return list(
            dict.fromkeys([*self.fixed, *(key for factor in self.factors for key in sorted(factor.keys))])
        )


class _Settings(NamedTuple):
    fixed: dict[Key, Any]
    factors: list[Factor]


def parse_study(file: StudyFile) -> Study:
    """Checks a study file's keys and values, and sorts them into a `Study`, without reading its inputs."""
    with located(file.place):
        content = file.content
        for name in content:
            if name not in TOP_KEYS:
                raise _misplaced(name) or unknown("key", name, TOP_KEYS)
        settings, written = _settings(content), None
        _check_disjoint(settings.factors)
        Wording.of(content)
        if file.as_written is not None:
            with suppress(InputError):  # an override may be what mends it
                written = _settings(file.as_written.content)
        exclusions = content.get("exclude", [])
        if not isinstance(exclusions, list):
            raise InputError("write each exclusion as [[exclude]], with two brackets")
        with located("seed"):
            seed = integer(0, 2**63 - 1).parse(content.get("seed", 0))
        return Study(
            name=_checked_name(content["name"]),
            seed=seed,
            keep=Keep.parse(content.get("keep", "simulees")),
            partition_by=_partition_by(content.get("partition_by", []), settings),
            fixed=settings.fixed,
            factors=tuple(settings.factors),
            exclusions=tuple(
                rule for entry in exclusions if (rule := _exclusion(entry, settings, written)) is not None
            ),
            file=file,
        )


def _partition_by(written: object, settings: _Settings) -> tuple[str, ...]:
    """A setting can be named though it is no factor, as it is after a --set that leaves it one value."""
    factors = settings.factors
    known = {factor.name: factor.name for factor in factors}
    keys = [*ALL_KEYS, *settings.fixed, *(key for factor in factors for key in factor.keys)]
    known |= {spelling: key.column for key in keys for spelling in (str(key), key.column)}
    names = [written] if isinstance(written, str) else written
    with located("partition_by"):
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise InputError(
                f'{written!r} is not allowed; give a list of factors, such as ["selector", "cut"]'
            )
        if unknown_names := [name for name in names if name not in known]:
            raise unknown("factor", unknown_names[0], [factor.name for factor in factors])
    return tuple(dict.fromkeys(known[name] for name in names))


def _checked_name(name: object) -> str:
    if not isinstance(name, str) or not re.fullmatch(r'[^.\s/\\][^\x00-\x1f/\\:*?"<>|]{0,99}', name):
        raise InputError(f'name {name!r} cannot name a folder; give a short text such as "pilot-2"')
    return name


def _table(value: object, place: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InputError(f"{place} must be a table of keys and values, not {value!r}")
    return value


def _misplaced(name: str) -> InputError | None:
    if name in ("name", "seed", "keep", "partition_by"):
        return InputError(f"{name} belongs at the top of the file, above every [table]; move it there")
    keys = [*ALL_KEYS, *(Key(f"{SUBGROUP}.NAME", setting) for setting in SubgroupSettings.declared())]
    homes = " or ".join(f'"{key}" (under [{key.table}])' for key in keys if key.name == name)
    return InputError(f"{name} is not known here; did you mean {homes}?") if homes else None


def _key(table: str, name: str) -> Key:
    if table == SUBGROUP:
        subgroup, _, name = name.rpartition(".")
        table = _subgroup_table(subgroup)
    elif table not in SETTINGS_TABLES:
        raise _misplaced(table) or unknown("table", table, SETTINGS_TABLES)
    if name not in section_of(table).declared() and (error := _misplaced(name)):
        raise error
    section_of(table).lookup(name)
    return Key(table, name)


def _subgroup_table(name: str) -> str:
    """The name becomes a part of those of columns and folders."""
    if not name:
        raise InputError("give each subgroup a table of its own, with its name, as in [subgroup.focal]")
    if not re.fullmatch(r"\w([\w -]{0,38}\w)?", name) or name.lower().endswith("_dif"):
        raise InputError(
            f"{name!r} cannot name a subgroup; use up to 40 letters, digits, spaces, _ and -, "
            "and do not end in _dif"
        )
    return f"{SUBGROUP}.{name}"


def _parsed(key: Key, value: Any) -> Any:
    with located(key):
        return key.setting.parse(value)


def _is_several(key: Key | None, value: Any) -> bool:
    """Whether it lists several values; `cuts = [-1, 1]` is one."""
    return isinstance(value, list) and not (key is not None and key.setting.kind.is_one_value(value))


def _settings(content: Mapping[str, Any]) -> _Settings:
    fixed, factors = {}, []
    for table in (name for name in content if name in (*SETTINGS_TABLES, SUBGROUP)):
        for name, value in _entries(table, _table(content[table], table)):
            key = _key(table, name)
            if key.setting.is_factor and isinstance(value, Mapping):
                levels = [Level(str(label), {key: _parsed(key, entry)}) for label, entry in value.items()]
                factors.append(_factor(key.column, levels, key, is_named=True))
            elif key.setting.is_factor and _is_several(key, value):
                parsed = [_parsed(key, entry) for entry in value]
                levels = [Level(value_text(choice), {key: choice}) for choice in parsed]
                factors.append(_factor(key.column, levels, key, is_named=False))
            else:
                fixed[key] = _parsed(key, value)
    factors += [_joint_factor(*entry) for entry in _table(content.get("factor", {}), "factor").items()]
    return _Settings(fixed, factors)


def _factor(name: str, levels: list[Level], key: Key | None, *, is_named: bool) -> Factor:
    place = key or f"factor.{name}"
    if not levels:
        raise InputError(f"{place} has no levels; give at least one")
    seen: dict[frozenset[tuple[Key, Any]], Level] = {}
    for level in levels:
        if (first := seen.setdefault(frozenset(level.values.items()), level)) is not level:
            raise InputError(f'{place}: levels "{first.label}" and "{level.label}" are equal; remove one')
    return Factor(name, tuple(levels), key, is_named)


def by_key(table: object, place: str) -> dict[Key, Any]:
    """The entries of a table whose keys are settings, such as test.cut."""
    return {_key(*name.partition(".")[::2]): value for name, value in _dotted(_table(table, place))}


def _dotted(table: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """Entries by dotted name, whether they were written as test.cut or as "test.cut"."""
    for name, value in table.items():
        if name in (*SETTINGS_TABLES, SUBGROUP) and isinstance(value, Mapping):
            yield from ((f"{name}.{inner}", setting_value) for inner, setting_value in _entries(name, value))
        else:
            yield name, value


def _entries(table: str, content: Mapping[str, Any]) -> Iterable[tuple[str, Any]]:
    """A table's entries. Those of the subgroups are named as in focal.share."""
    for name, value in content.items():
        if table != SUBGROUP or not isinstance(value, Mapping):
            yield name, value
        elif value:
            yield from ((f"{name}.{inner}", setting_value) for inner, setting_value in value.items())
        else:
            raise InputError(f"[subgroup.{name}] is empty; give its share, or remove it")


def _joint_factor(name: str, table: object) -> Factor:
    columns = {key.column + ending for key in ALL_KEYS for ending in ("", "_label")} | RESERVED_COLUMNS
    columns -= set(FILE_FACTORS)
    is_of_subgroup = re.fullmatch(
        rf"subgroup_.+_({'|'.join(SubgroupSettings.declared())})(_label)?", name.lower()
    )
    if name.lower() in columns or is_of_subgroup or not re.fullmatch(r"[^\W\d_][\w -]*", name):
        raise InputError(f"factor.{name}: that name is taken, or is no plain word; choose another")
    levels = []
    for label, entries in _table(table, f"factor.{name}").items():
        with located(f"factor.{name}.{label}"):
            values = {}
            for key, value in by_key(entries, "a level").items():
                if not key.setting.is_factor:
                    raise InputError(f"{key} cannot vary; set it under [{key.table}]")
                values[key] = _parsed(key, value)
        levels.append(Level(str(label), values))
    return _factor(name, levels, None, is_named=True)


def _check_disjoint(factors: list[Factor]) -> None:
    for name in FILE_FACTORS:
        if sum(factor.name == name for factor in factors) > 1:
            raise InputError(f"factor.{name}: that name is taken, as test.{name} varies; choose another")
    owners: dict[Key, Factor] = {}
    for factor in factors:
        for key in factor.keys:
            if (owner := owners.setdefault(key, factor)) is not factor:
                raise InputError(f"{key} varies in both {owner.name} and {factor.name}; keep it in one")


def _exclusion(entry: object, settings: _Settings, written: _Settings | None) -> dict[int, set[int]] | None:
    """None where a fixed setting rules out any match. `written` holds the settings before any --set."""
    matches: dict[int, set[int]] = {}
    is_possible = True
    joint = {
        factor.name
        for version in (settings, written)
        if version
        for factor in version.factors
        if factor.key is None
    }
    with located("exclude"):
        for name, value in _dotted(_table(entry, "each entry")):
            target = name if name in joint else _key(*name.partition(".")[::2])
            wanted = value if _is_several(target if isinstance(target, Key) else None, value) else [value]
            levels = {
                level
                for excluded in wanted
                for level in _surviving_levels(target, excluded, settings, written)
            }
            if (position := _position(target, settings.factors)) is None:
                is_possible &= bool(levels)
            else:
                matches[position] = matches.get(position, levels) & levels
    return matches if is_possible else None


def _position(target: Key | str, factors: list[Factor]) -> int | None:
    """Of the factor that varies a setting, or of the [factor.*] table of that name."""
    return next((at for at, factor in enumerate(factors) if target in (factor.name, *factor.keys)), None)


def _surviving_levels(
    target: Key | str, excluded: Any, settings: _Settings, written: _Settings | None
) -> set[int]:
    """A level that --set took away matches nothing, while one that the file never had is an error."""
    if written is None:
        return _matching_levels(target, excluded, settings)
    with suppress(InputError):
        if levels := _matching_levels(target, excluded, settings):
            return levels
    _matching_levels(target, excluded, written)
    return set()


def _matching_levels(target: Key | str, excluded: Any, settings: _Settings) -> set[int]:
    """A level matches by its label or by its value. A fixed setting counts as one level."""
    position = _position(target, settings.factors)
    factor = None if position is None else settings.factors[position]
    labels = [level.label for level in factor.levels] if factor else []
    if isinstance(target, str):
        if str(excluded) not in labels:
            raise unknown(f"level of {target}", excluded, labels)
        return {labels.index(str(excluded))}
    usual = settings.fixed.get(target, target.setting.default)
    if factor is None:
        return {0} if _parsed(target, excluded) == usual else set()
    if factor.is_named and factor.key == target and str(excluded) in labels:
        return {labels.index(str(excluded))}
    with suppress(InputError):
        value = _parsed(target, excluded)
        if found := {
            at for at, level in enumerate(factor.levels) if level.values.get(target, usual) == value
        }:
            return found
    raise unknown(f"level of {target}", excluded, labels)


class Scale(NamedTuple):
    """The scale that thetas are reported on, such as T scores: a score is `mean` + `sd` * theta."""

    name: str = "theta"
    mean: float = 0.0
    sd: float = 1.0

    def of(self, theta: Any) -> Any:
        """A theta, or an array of them, as a score on this scale."""
        return self.mean + self.sd * theta


THETA = Scale()


@dataclass(frozen=True)
class Wording:
    """A study's [report] table: the scale that thetas are reported on, and the classes' names."""

    scale: Scale = THETA
    classes: tuple[str, ...] = ()  # lowest first

    @classmethod
    def of(cls, study: Mapping[str, Any]) -> "Wording":
        """Reads and checks the [report] table of a study file's content, which need not have one."""
        table = study.get("report", {})
        if not isinstance(table, Mapping):
            raise InputError(f"report must be a table, with scale = {SCALE_EXAMPLE} or classes")
        for name in table:
            if name not in ("scale", "classes"):
                raise unknown("[report] key", name, ("scale", "classes"))
        with located("report.scale"):
            scale = _scale(table["scale"]) if "scale" in table else THETA
        with located("report.classes"):
            return cls(scale, _classes(table["classes"]) if "classes" in table else ())

    def check_cuts(self, counts: set[int]) -> None:
        """Raises InputError if the classes are named, and no test of the study has that many classes.

        `counts` holds how many cuts each of the study's tests has.
        """
        if self.classes and len(self.classes) - 1 not in counts:
            raise InputError(
                f"report.classes has {len(self.classes)} names for {min(counts) + 1} classes; "
                "give one for each, from the lowest"
            )

    def class_names(self, cuts: int) -> tuple[str, ...]:
        """The classes' names for a test with this many cuts, lowest first: the study's if they fit."""
        if len(self.classes) == cuts + 1:
            return self.classes
        return ("fail", "pass") if cuts == 1 else tuple(f"class {number}" for number in range(cuts + 1))

    @property
    def passed(self) -> str:
        """The words for having been put in the upper of two classes."""
        return f"classified as {self.classes[1]}" if len(self.classes) == 2 else "passed"

    def theta_text(self, theta: float) -> str:
        """A theta as text, with its score in brackets where the study has a scale, as in "1 (T = 60)"."""
        return f"{theta:g}" + (
            f" ({self.scale.name} = {self.scale.of(theta):.6g})" if self.scale != THETA else ""
        )


def _scale(table: object) -> Scale:
    if not isinstance(table, Mapping) or table.keys() != set(Scale._fields):
        raise InputError(f"{table!r} is not allowed; give a table such as {SCALE_EXAMPLE}")
    mean, sd = number(ge=-1e9, le=1e9).parse(table["mean"]), number(gt=0, le=1e9).parse(table["sd"])
    return Scale(_NAME.parse(table["name"]), mean, sd)


def _classes(names: object) -> tuple[str, ...]:
    parsed = tuple(map(_NAME.parse, names)) if isinstance(names, list) else ()
    if not len(set(parsed)) == len(parsed) > 1:
        raise InputError(f'{names!r} is not allowed; give each class its own name, as in ["fail", "pass"]')
    return parsed
