"""What a condition's settings say about how far its results can be trusted."""

from typing import NamedTuple

from cct.distributions import Distribution
from cct.irt.panel import Panels
from cct.settings import RealitySettings, SubgroupSettings, TestSettings


class Premises(NamedTuple):
    """The facts that verdicts rest on. A planned condition and a stored one give the same."""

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
    is_calibrated_on_own: bool  # on its simulees, so that another population would get another test
    can_be_cut_off: bool  # by the time limit
    ends_wrong: bool  # where the time runs out
    subgroups: tuple[SubgroupSettings, ...]

    @classmethod
    def of(
        cls,
        test: TestSettings,
        reality: RealitySettings,
        theta: Distribution | None,
        bank_size: int,
        panels: Panels | None = None,
        *,
        is_recorded: bool = False,
        subgroups: tuple[SubgroupSettings, ...] = (),
    ) -> "Premises":
        """Works out the premises of one condition. `theta` is None where its simulees come from a file."""
        applied = test.applied()
        never_stops_early = (
            test.is_fixed_length or test.min_items == test.max_items
        ) and not test.can_be_cut_off
        has_pools = any(subgroup.items for subgroup in subgroups)
        has_equal_routes = panels is None or panels.shortest == panels.longest
        return cls(
            reality=reality,
            is_from_file=theta is None,
            is_recorded=is_recorded,
            bank_size=bank_size,
            max_items=test.max_items,
            has_fixed_length=never_stops_early
            and has_equal_routes
            and not (is_recorded or has_pools),  # with gaps
            gives_form=test.gives_form,
            is_enforced=test.is_enforced,
            balances_content="content" in applied,
            has_first_items="first_items" in applied,
            cap=applied.get("exposure_cap"),
            is_cap_conditional=applied.get("exposure") == "conditional-sympson-hetter",
            has_reserve=bool(applied.get("reserve_items")),
            is_calibrated_on_others=applied.get("calibration_theta") not in (None, theta),
            is_calibrated_on_own=test.uses_population and test.calibration_theta is None,
            can_be_cut_off=test.can_be_cut_off,
            ends_wrong=test.time_limit is not None and not test.can_be_cut_off,
            subgroups=subgroups,
        )

    @property
    def has_dif(self) -> bool:
        return any(subgroup.dif for subgroup in self.subgroups)

    @property
    def has_pools(self) -> bool:
        return any(subgroup.items for subgroup in self.subgroups)

    @property
    def departs(self) -> bool:
        """Whether any answers arise in another way than the test assumes."""
        return self.reality.departs or self.has_dif

    @property
    def is_drawn(self) -> bool:
        """Whether the draw decides which items depart from the model, or how far."""
        return self.reality.is_drawn or any(subgroup.is_drawn for subgroup in self.subgroups)

    @property
    def calibration_doubt(self) -> str | None:
        """Why the calibration of its cap says nothing sure of its simulees; None if nothing casts doubt."""
        reasons = {
            "it was calibrated on another population": self.is_calibrated_on_others,
            "it was calibrated on the model, and the answers are recorded": self.is_recorded,
            "it was calibrated without the departure from the model": self.reality.departs,
            "it was calibrated without the DIF": self.has_dif,
            "it was calibrated without the wrong answers of those who run out of time": self.ends_wrong,
            "it was calibrated as if the accommodated had everyone's thetas": self.has_pools
            and self.is_from_file,
        }
        return ", and ".join(reason for reason, applies in reasons.items() if applies) or None

    @property
    def gives_one_test(self) -> bool:
        """Whether every simulee gets the same items: a form, at a fixed length."""
        return self.gives_form and self.has_fixed_length
