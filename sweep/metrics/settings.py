"""The settings of a study, as columns of `summary`."""

from typing import Any, NamedTuple

import pyarrow as pa

from cct.distributions import number_text
from cct.settings import (
    BankSettings,
    RealitySettings,
    SimuleeSettings,
    SubgroupSettings,
    TestSettings,
    TimingSettings,
)
from cct.settings.declare import Setting, SettingsTable

SETTINGS_TABLES: dict[str, type[SettingsTable]] = {
    s.table: s for s in (SimuleeSettings, BankSettings, RealitySettings, TimingSettings, TestSettings)
}
SUBGROUP = SubgroupSettings.table  # there is a table for each, such as "subgroup.focal"


def section_of(table: str) -> type[SettingsTable]:
    """The settings that a table of the study file holds."""
    return SubgroupSettings if table.startswith(f"{SUBGROUP}.") else SETTINGS_TABLES[table]


class Key(NamedTuple):
    """A setting, with its table of the study file."""

    table: str
    name: str

    @classmethod
    def of(cls, dotted: str) -> "Key":
        """The inverse of `str`."""
        return cls(*dotted.rpartition(".")[::2])

    def __str__(self) -> str:
        return f"{self.table}.{self.name}"

    @property
    def column(self) -> str:
        """The setting's column in `summary`: its name, after its table's unless that is [test]."""
        return self.name if self.table == "test" else f"{self.table.replace('.', '_')}_{self.name}"

    @property
    def setting(self) -> Setting:
        return section_of(self.table).declared()[self.name]

    @property
    def subgroup(self) -> str | None:
        """The name of the subgroup that it is a setting of, if any."""
        return self.table.partition(".")[2] or None

    @property
    def type(self) -> pa.DataType:
        """That of its column."""
        return {int: pa.int64(), float: pa.float64(), str: pa.string()}[self.setting.kind.column]

    @property
    def is_departure(self) -> bool:
        """Whether it says how answers depart from the test's model."""
        return self.table == "reality" or (self.subgroup is not None and self.name in ("dif", "dif_items"))

    @property
    def is_of_scenario(self) -> bool:
        """Whether it describes the candidates or their answers, which a test's designer cannot choose."""
        if self.table == "simulees":
            return self.name in ("theta", "file", "where", "truth", "attempts", "retake_gain")
        is_makeup = self.subgroup is not None and self.name in ("share", "theta")
        return is_makeup or self.is_departure or self.table == "timing"

    @property
    def is_given(self) -> bool:
        """Whether a test's designer is given it: the cuts, and the scenario."""
        return self.is_of_scenario or self in (("test", "cut"), ("test", "cuts"))


ALL_KEYS = tuple(
    Key(table, name) for table, section in SETTINGS_TABLES.items() for name in section.declared()
)


SETTING_TYPES = {key.column: key.type for key in ALL_KEYS}


def value_text(value: Any) -> str:
    """A setting's value as a label, and as its column holds it."""
    if isinstance(value, list | tuple):
        return ", ".join(map(value_text, value))
    return "none" if value is None else number_text(value) if isinstance(value, float) else str(value)


BANK_SIZES = (Key("bank", "size"), Key("bank", "sample"))  # a search over one speaks of banks in general
