"""Every setting of a study, each declared once, in the file of its table."""

from cct.settings.bank import BankSettings
from cct.settings.declare import MAX_THETA, ColumnMap
from cct.settings.reality import RealitySettings
from cct.settings.simulees import DEFAULT_SIMULEES, FULL_BANK, HELD_OUT, SEARCH, Precision, SimuleeSettings
from cct.settings.subgroup import SubgroupSettings
from cct.settings.test import TestSettings
from cct.settings.timing import TimingSettings

__all__ = [
    "DEFAULT_SIMULEES",
    "FULL_BANK",
    "HELD_OUT",
    "MAX_THETA",
    "SEARCH",
    "BankSettings",
    "ColumnMap",
    "Precision",
    "RealitySettings",
    "SimuleeSettings",
    "SubgroupSettings",
    "TestSettings",
    "TimingSettings",
]
