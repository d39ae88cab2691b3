"""What a condition's settings say about how far its results can be trusted."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from cct.irt.panel import Panel
from cct.settings import RealitySettings
from cct.settings.test import ENFORCE

_DEPARTURES = ("file", "b_error", "calibration_n", "leak_share", "leak_items", "careless", "testlet_sd")


class Premises(NamedTuple):
    reality: RealitySettings
    is_from_file: bool  # its examinees, who are then the same in every draw
    is_recorded: bool  # their answers
    bank_size: int
    max_items: int
    has_fixed_length: bool
    gives_form: bool
    is_enforced: bool  # a blueprint or sets
    balances_content: bool
    has_first_items: bool
    cap: float | None
    is_cap_conditional: bool
    has_reserve: bool
    is_calibrated_on_others: bool

    @classmethod
    def of(cls, settings: Mapping[str, Any], panel: Panel | None = None, *, is_recorded: bool) -> "Premises":
        """`settings` has columns of `summary`. Those that do not apply are None, or are left out."""
        get = settings.get
        never_stops_early = get("min_items") in (None, get("max_items"))
        has_equal_routes = panel is None or panel.shortest == panel.longest
        return cls(
            reality=_reality(tuple(get(f"reality_{name}") for name in _DEPARTURES)),
            is_from_file=get("simulees_file") is not None,
            is_recorded=is_recorded,
            bank_size=int(settings["bank_size"]),
            max_items=int(settings["max_items"]),
            has_fixed_length=never_stops_early and has_equal_routes and not is_recorded,  # answers have gaps
            gives_form=get("selector") == "form",
            is_enforced=get("blueprint_mode") == ENFORCE,
            balances_content=get("content") is not None,
            has_first_items=get("first_items") is not None,
            cap=get("exposure_cap"),
            is_cap_conditional=get("exposure") == "conditional-sympson-hetter",
            has_reserve=bool(get("reserve_items")),
            is_calibrated_on_others=get("calibration_theta") not in (None, get("simulees_theta")),
        )

    @property
    def calibration_doubt(self) -> str | None:
        """Why the calibration of its cap says nothing sure of its simulees."""
        reasons = {
            "it was calibrated on another population": self.is_calibrated_on_others,
            "it was calibrated on the model, and the answers are recorded": self.is_recorded,
            "it was calibrated without the departure from the model": self.reality.departs,
        }
        return ", and ".join(reason for reason, applies in reasons.items() if applies) or None

    @property
    def gives_one_test(self) -> bool:
        return self.gives_form and self.has_fixed_length


@lru_cache(256)
def _reality(values: tuple[Any, ...]) -> RealitySettings:
    given = zip(_DEPARTURES, values, strict=True)
    return RealitySettings.parse({name: value for name, value in given if value is not None})
