"""Condition ids: hashes of what a condition is, never of where it stands in a study."""

import hashlib
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cct.arrays import Bools
from cct.irt.bank import DECIMALS, Bank
from cct.methods.own import is_own
from cct.settings import BankSettings, RealitySettings, SimuleeSettings, TestSettings
from cct.settings.declare import SettingsTable
from cct.simulation.subgroups import Subgroup
from cct.simulation.timing import Timing
from cct.streams import digest
from sweep.inputs.examinees import Examinees

# The ids of release 0.1.0 count these even at their defaults. Never add to this: any other setting
# counts only where it is not at its default, so declaring one changes no id.
FIRST_SETTINGS = {
    "simulees": {"n", "precision", "max_n", "theta", "responses", "file", "truth", "first_score"},
    "bank": {"file", "scaling", "model", "size", "attributes", "sample", "draw"}
    | {"a", "b", "c", "upper", "categories", "steps"},
    **{table: set() for table in ("reality", "timing", "subgroup")},
    "test": {"selector", "cut", "cuts", "max_items", "stop", "min_items", "delta", "alpha", "beta"}
    | {"forced_decision", "confidence", "target_se", "curtail", "content", "content_column"}
    | {"estimator", "prior", "start_theta", "theta_min", "theta_max", "switch_se"}
    | {"exposure", "exposure_cap", "reserve_items", "calibration_theta", "group_size"},
}


def bank_part(settings: BankSettings, bank: Bank) -> str:
    """The bank's part of a condition's id: a hash of a file's items and the draw, or of its settings."""
    # A generated bank counts by its settings: its last bits can differ between kinds of machine.
    if settings.file is None:
        return _digest(settings, {"scaling": 1.0, **_first(settings)})
    return _digest(settings, bank.digest, settings.draw)


def simulees_part(settings: SimuleeSettings, examinees: Examinees | None) -> str:
    """The simulees' part of a condition's id, from their distribution of theta or their file's content.

    Their number is no part of it, so a larger n adds to the work that is stored.
    """
    return _digest(settings, settings.responses, examinees.digest if examinees else settings.theta)


def test_part(settings: TestSettings) -> str:
    """The test's part of a condition's id: a hash of the settings that apply.

    A user's own function counts by its table, which is a part of its own, and not by its name.
    """
    first = _first(settings)
    return _digest(settings, first | {kind: None for kind in ("selector", "stop") if is_own(first[kind])})


def reality_part(settings: RealitySettings, bank: Bank, truth: Bank, may_leak: Bools | None) -> str:
    """The part of a condition's id for a [reality] that departs from the bank.

    Estimates count by their settings, as generated banks do.
    """
    return _digest(
        settings if settings.has_leak else replace(settings, leak_share=None),
        settings.file and truth.digest,
        settings.calibration_n and bank.models.tolist(),  # which say what is estimated
        None if may_leak is None else np.flatnonzero(may_leak).tolist(),
    )


def timing_part(timing: Timing) -> str:
    """The part of a condition's id for its response times. A column of the bank counts by its values."""
    settings = timing.settings
    has_column = any(isinstance(value, str) for value in (settings.seconds, settings.item_sd))
    return _digest(settings, timing.items.round(DECIMALS).tolist() if has_column else None)


def subgroups_part(subgroups: Sequence[Subgroup]) -> str:
    """The part of a condition's id for its subgroups, with the items that their filters give."""
    return "".join(
        _digest(
            subgroup.settings,
            subgroup.settings.name,
            subgroup.pool and np.flatnonzero(subgroup.pool.has).tolist(),
            subgroup.dif_items is not None and np.flatnonzero(subgroup.dif_items).tolist(),
        )
        for subgroup in subgroups
    )


def condition_id(seed: int, *parts: str) -> str:
    """A condition's id: 16 hex digits of a hash of the study's seed and the parts, in their order."""
    return hashlib.sha256(f"{seed} {' '.join(parts)}".encode()).hexdigest()[:16]


def _first(settings: SettingsTable) -> dict[str, Any]:
    return {
        name: value for name, value in settings.applied().items() if name in FIRST_SETTINGS[settings.table]
    }


def _digest(settings: SettingsTable, *parts: object) -> str:
    """Of the parts, and of the later settings that have been changed."""
    declared = settings.declared()
    later = {
        name: value
        for name, value in settings.applied().items()
        if name not in FIRST_SETTINGS[settings.table]
        and not declared[name].is_reading
        and value != declared[name].default
    }
    return digest(*parts, later) if later else digest(*parts)
