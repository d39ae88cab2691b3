"""The settings of [simulees]."""

from collections.abc import Mapping
from dataclasses import dataclass

from cct.distributions import Distribution, number_text
from cct.errors import InputError
from cct.settings.declare import (
    ENCODING,
    FILTER,
    FROM_FILE,
    GENERATED,
    PATH,
    RANDOM,
    SHEET,
    ColumnMap,
    Kind,
    SettingsTable,
    When,
    check_thetas,
    choice,
    column_map,
    distribution,
    integer,
    number,
    setting,
    text,
)

MAX_SIMULEES = 10**9
MAX_ATTEMPTS = 20
FULL_BANK = "full-bank"
DEFAULT_SIMULEES = 10_000
ALL, SEARCH, HELD_OUT = SUBSETS = ("all", "search", "held-out")
_PRECISION = "a table such as { mean_length = 0.1, error_rate = 0.001 }"


@dataclass(frozen=True)
class Precision:
    """The Monte Carlo standard error to reach, by result column."""

    targets: tuple[tuple[str, float], ...]

    @classmethod
    def parse(cls, value: object) -> "Precision":
        """Reads a table of result columns, each with a standard error above 0."""
        if not isinstance(value, Mapping) or not value:
            raise InputError(f"{value!r} is not allowed; give {_PRECISION}")
        targets = {str(name).strip().lower(): number(gt=0).parse(se) for name, se in value.items()}
        return cls(tuple(sorted(targets.items())))

    @classmethod
    def from_text(cls, text: str) -> "Precision":
        """Reads text such as "error_rate=0.001, mean_length=0.1", as `str` writes it."""
        return cls.parse({name: float(se) for name, se in (part.split("=") for part in text.split(","))})

    def __str__(self) -> str:
        return ", ".join(f"{name}={number_text(se)}" for name, se in self.targets)


@dataclass(frozen=True, kw_only=True)
class SimuleeSettings(SettingsTable):
    """The [simulees] table: how many are tested, how often, and where their thetas and answers come from."""

    table = "simulees"

    n: int | None = setting(
        integer(1, MAX_SIMULEES),
        None,
        f"The number of simulees in each condition: {DEFAULT_SIMULEES:,} unless given. "
        "With a file, its number of rows is both the default and the maximum.",
        is_factor=False,
    )
    precision: Precision | None = setting(
        Kind(Precision.parse, _PRECISION, str),
        None,
        "Add simulees to each condition, from n up, until these Monte Carlo standard errors are reached.",
        is_factor=False,
    )
    max_n: int = setting(
        integer(1, MAX_SIMULEES),
        1_000_000,
        "The most simulees per condition.",
        When("precision is given", lambda s: s.precision is not None),
        is_factor=False,
    )
    theta: Distribution = setting(
        distribution("constant", *RANDOM, "grid"), "normal(0, 1)", "The true thetas.", GENERATED
    )
    responses: str = setting(
        choice("kind of responses", ("common", "independent")),
        "common",
        "With common, a simulee answers an item the same way in every condition.",
    )
    file: str | None = setting(
        PATH, None, "A file of examinees, with their true thetas, recorded answers or both."
    )
    truth: str | None = setting(
        text("theta, full-bank or a column's name"),
        None,
        "What gives the true classes of a file's examinees. "
        "The default is theta if the file has that column, and otherwise full-bank.",
    )
    first_score: int | None = setting(
        integer(0, 1),
        None,
        "The lowest score in the file, where its scores do not show it.",
        FROM_FILE,
        is_factor=False,
    )
    sheet: str | None = setting(
        SHEET, None, "The worksheet to read, where a workbook has several tables.", FROM_FILE, is_reading=True
    )
    encoding: str | None = setting(
        ENCODING, None, "The file's encoding, where it is not found by itself.", FROM_FILE, is_reading=True
    )
    columns: ColumnMap | None = setting(
        column_map(
            "id, theta, subgroup, item, response and scores",
            "id|theta|subgroup|item|response|scores",
            '{ theta = "WLE" }',
        ),
        None,
        "The file's own headings for our names.",
        FROM_FILE,
        is_factor=False,
        is_reading=True,
    )
    where: str | None = setting(
        FILTER, None, "Use only the rows that meet this filter.", FROM_FILE, is_reading=True
    )
    subset: str = setting(
        choice("subset", SUBSETS),
        ALL,
        "The simulees that sweep tune searches on, or those that it holds out. They are random halves of a "
        "file. Without a file, the held-out simulees have thetas and answers of their own.",
        is_factor=False,
    )
    attempts: int = setting(
        integer(1, MAX_ATTEMPTS),
        1,
        "How often each simulee sits the test. The usual results are the first's.",
    )
    retake_gain: float = setting(
        number(ge=-5, le=5),
        0,
        "What each attempt adds to the simulee's theta at the next.",
        When("attempts is above 1", lambda s: s.attempts > 1),
    )

    def check(self) -> None:
        """Raises InputError if `truth` needs a file that is not given, or `theta` is no usable population."""
        if self.file is None and self.truth not in (None, "theta"):
            raise InputError(f'simulees.truth = "{self.truth}" needs a file of examinees; give simulees.file')
        check_thetas("simulees.theta", self.theta)
