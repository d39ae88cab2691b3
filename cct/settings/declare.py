"""How a setting is declared, and the kinds of value that several tables share.

Validation, ids, result columns and the reference page all derive from the declarations.
"""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import MISSING, dataclass, field, fields
from functools import cache, cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic_core import SchemaValidator, ValidationError  # pydantic itself is slow to import

from cct.distributions import Distribution
from cct.errors import InputError, located, unknown
from cct.methods.selectors import BEST

MAX_THETA = 100.0
MAX_ESTIMATE = 20
RANDOM = ("normal", "lognormal", "uniform", "beta", "skewnormal", "mixture")
PATH_SETTINGS = ("file", "attributes", "set_attributes", "step_file", "blueprint", "form", "panel")


def names_file(setting: str, value: object) -> bool:
    """Whether this value of a setting is a path, as it is unless a form or a panel is to be assembled."""
    return setting in PATH_SETTINGS and not (
        setting in ("form", "panel") and str(value).strip().lower() == BEST
    )


@dataclass(frozen=True)
class Kind:
    """The values that a setting takes."""

    parse: Callable[[Any], Any]
    description: str
    column: type[int | float | str]  # its type in the result tables
    is_one_value: Callable[[list[Any]], bool] = lambda _: False  # whether a list is that, and no factor


@dataclass(frozen=True)
class When:
    """The conditions in which a setting has an effect."""

    description: str
    holds: Callable[[Any], bool]


@dataclass(frozen=True)
class Setting:
    """The declaration of one setting: its values, its default, its help, and where it applies."""

    kind: Kind
    default: Any
    help: str
    when: When | None
    is_factor: bool  # whether a list of values is allowed
    is_reading: bool  # it only says how a file is read, so a condition's id counts what was read instead

    def parse(self, value: Any) -> Any:
        """Checks and converts a value as a user writes it. None or "none" unsets an optional setting."""
        if self.default is None and (value is None or (isinstance(value, str) and value == "none")):
            return None
        return self.kind.parse(value.tolist() if isinstance(value, np.generic | np.ndarray) else value)


def setting(
    kind: Kind,
    default: Any,
    help: str,
    when: When | None = None,
    *,
    is_factor: bool = True,
    is_reading: bool = False,
) -> Any:
    """Declares a setting, as a field of a SettingsTable.

    Its default is MISSING if it is required, and None if it is optional.
    """
    parsed = default if default in (None, MISSING) else kind.parse(default)
    return field(
        default=parsed, metadata={"setting": Setting(kind, parsed, help, when, is_factor, is_reading)}
    )


@dataclass(frozen=True)
class SettingsTable:
    """One table of the study file."""

    table: ClassVar[str]

    @classmethod
    @cache
    def declared(cls) -> dict[str, Setting]:
        """Returns the table's settings by name, in the order of their declaration."""
        return {entry.name: entry.metadata["setting"] for entry in fields(cls) if entry.metadata}

    @classmethod
    def lookup(cls, name: str) -> Setting:
        """Returns a setting's declaration, or raises InputError with the nearest name."""
        if name not in cls.declared():
            raise unknown(f"[{cls.table}] setting", name, cls.declared())
        return cls.declared()[name]

    @classmethod
    def parse(cls, written: Mapping[str, Any], **derived: Any) -> Self:
        """Builds the section from values as a user writes them."""
        values = {}
        for name, value in written.items():
            declared = cls.lookup(name)
            with located(name):
                values[name] = declared.parse(value)
        return cls.of(values, **derived)

    @classmethod
    def of(cls, values: Mapping[str, Any], **derived: Any) -> Self:
        """Builds the section from parsed values. Those that do not apply fall back to their defaults.

        `derived` holds its fields that are no settings.
        """
        values = cls.completed(values)
        try:
            section = cls(**values, **derived)
        except TypeError:
            name = next(n for n, s in cls.declared().items() if s.default is MISSING and n not in values)
            wanted = cls.declared()[name].kind.description
            raise InputError(f"{cls.table}.{name} is missing; give {wanted}") from None
        if not values.keys() <= section._applied.keys():
            section = cls(**section._applied, **derived)
        section.check()
        return section

    @classmethod
    def completed(cls, values: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns the values, with any defaults that depend on the other values."""
        return values

    def check(self) -> None:
        """Raises InputError where settings contradict each other."""

    def applied(self) -> Mapping[str, Any]:
        """The settings that have a value and an effect."""
        return self._applied

    @cached_property
    def _applied(self) -> dict[str, Any]:
        return {
            name: value
            for name, declared in self.declared().items()
            if (value := getattr(self, name)) is not None
            and (declared.when is None or declared.when.holds(self))
        }


def _validated(column: type[int | float | str], description: str, **limits: Any) -> Kind:
    schema: Any = {"type": column.__name__, "strict": True, **limits}
    validator = SchemaValidator(schema)

    def parse(value: Any) -> Any:
        is_whole = column is int and isinstance(value, float) and value.is_integer()
        try:
            parsed = validator.validate_python(int(value) if is_whole else value)
        except ValidationError:
            raise InputError(f"{value!r} is not allowed; give {description}") from None
        return parsed + 0.0 if column is float else parsed

    return Kind(parse, description, column)


def integer(least: int, most: int) -> Kind:
    """Returns the kind of a whole number from `least` to `most`, both included. 3.0 counts as one."""
    return _validated(int, f"a whole number from {least:,} to {most:,}", ge=least, le=most)


def number(**limits: float) -> Kind:
    """Returns the kind of a finite number, within the limits named gt, ge, lt and le."""
    words = {"gt": "above", "ge": "at least", "lt": "below", "le": "at most"}
    bounds = " and ".join(f"{words[name]} {limit:g}" for name, limit in limits.items())
    return _validated(float, f"a number {bounds}", allow_inf_nan=False, **limits)


def is_of_numbers(values: list[Any]) -> bool:
    """Whether a list holds no list or text, and so is one value of a setting that takes several numbers."""
    return not any(isinstance(value, list | str) for value in values)


def text(description: str) -> Kind:
    """Returns the kind of any text that is not empty. Messages ask for it by `description`."""
    return _validated(str, description, min_length=1)


def choice(noun: str, options: Iterable[str]) -> Kind:
    """Returns the kind of one name among `options`, in any letter case. Messages call it a `noun`."""
    names = tuple(options)

    def parse(value: Any) -> str:
        if not isinstance(value, str) or value.strip().lower() not in names:
            raise unknown(noun, value, names)
        return value.strip().lower()

    return Kind(parse, "one of " + ", ".join(names), str)


def distribution(*names: str) -> Kind:
    """Returns the kind of a distribution from one of these families; "constant" allows a plain number."""
    description = ", ".join("a number" if name == "constant" else f"{name}(...)" for name in names)

    def parse(value: Any) -> Distribution:
        parsed = Distribution.parse(value)
        if parsed.name not in names:
            raise InputError(f"{parsed} is not allowed here; give one of: {description}")
        return parsed

    return Kind(parse, description, str)


def _encoding(value: object) -> str:
    try:
        "a".encode(str(value))
    except (LookupError, ValueError):
        raise InputError(f"{value!r} is no encoding that Python knows; give {ENCODING.description}") from None
    return str(value)


@dataclass(frozen=True)
class ColumnMap:
    """A file's own heading for some of our names; None says that the file has no such column."""

    pairs: tuple[tuple[str, str | None], ...]

    def __str__(self) -> str:
        return ", ".join(f"{name}={heading or 'none'}" for name, heading in self.pairs)


def column_map(names: str, pattern: str, example: str) -> Kind:
    """Returns the kind of a table that gives a file's own headings for our column names.

    `pattern` matches our names, and `names` lists them for a reader.
    """
    description = f"a table such as {example}, for {names}"

    def parse(value: object) -> ColumnMap:
        if isinstance(value, str) and "=" in value:  # as a command line gives it
            parts = re.split(r",(?=\s*\w+\s*=)", value.strip("{} "))
            value = {
                name: heading.strip("\"' ") for name, _, heading in (part.partition("=") for part in parts)
            }
        if not isinstance(value, Mapping) or not value:
            raise InputError(f"{value!r} is not allowed; give {description}")
        pairs = {str(name).strip().lower(): str(heading).strip() for name, heading in value.items()}
        for name in pairs:
            if not re.fullmatch(pattern, name):
                raise InputError(
                    f'"{name}" is none of our names ({names}); write ours first, as in {example}'
                )
        return ColumnMap(
            tuple((name, None if pairs[name].lower() == "none" else pairs[name]) for name in sorted(pairs))
        )

    return Kind(parse, description, str)


def check_thetas(name: str, theta: Distribution) -> None:
    """Raises InputError if a distribution of thetas passes +-MAX_THETA, or mixes in a single value."""
    if not all(part.is_random for part in theta.parts):
        raise InputError(f"{name} {theta} mixes in a single value; give a narrow normal in its place")
    extremes = theta.quantiles(np.array([1e-4, 1 - 1e-4])) if theta.is_random else theta.points()
    if np.abs(extremes).max() > MAX_THETA:
        raise InputError(f"{name} {theta} reaches beyond +-{MAX_THETA:g}; put it on the items' scale")


# What the settings of several tables have in common.
THETA = number(ge=-MAX_ESTIMATE, le=MAX_ESTIMATE)  # a cut, or any other place that an estimate can reach
PATH = text("a file's path, in quotes")
GENERATED = When("no file is given", lambda s: s.file is None)
FROM_FILE = When("a file is given", lambda s: s.file is not None)
SHEET = text("a worksheet's name, in quotes")
FILTER = text('a filter such as "year == 2024 and a > 0"')
ENCODING = Kind(_encoding, 'an encoding such as "cp1251" or "shift_jis"', str)
BANK_COLUMNS = column_map(
    "id, model, a, b, c, upper, b1, b2, ..., d, d1, d2, ... and content",
    r"id|model|[ac]|[bd]([1-9]\d?)?|upper|content",
    '{ a = "slope_est" }',
)
