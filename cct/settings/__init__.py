"""Every setting of a study, each declared once, in the file of its table."""

from cct.settings.bank import BankSettings
from cct.settings.shared import MAX_THETA
from cct.settings.simulees import DEFAULT_SIMULEES, FULL_BANK, PRECISE_AT_A_CUT, SimuleeSettings
from cct.settings.test import ESTIMATORS, EXPOSURE_CONTROLS, STOPPING_RULES, TestSettings

__all__ = [
    "DEFAULT_SIMULEES",
    "ESTIMATORS",
    "EXPOSURE_CONTROLS",
    "FULL_BANK",
    "MAX_THETA",
    "PRECISE_AT_A_CUT",
    "STOPPING_RULES",
    "BankSettings",
    "SimuleeSettings",
    "TestSettings",
]
