"""The settings of a [subgroup.NAME] table."""

from dataclasses import dataclass

from cct.distributions import Distribution, number_text
from cct.errors import InputError
from cct.settings.declare import (
    FILTER,
    RANDOM,
    Kind,
    SettingsTable,
    When,
    check_thetas,
    distribution,
    number,
    setting,
)

MAX_SUBGROUPS = 20
_SHARE_OR_FILTER = "a share such as 0.1, or a filter such as \"content == 'verbal'\""


def _share_or_filter(value: object) -> str:
    if isinstance(value, str) and not value.strip().replace(".", "", 1).isdecimal():
        return str(FILTER.parse(value))
    return number_text(number(gt=0, le=1).parse(float(value) if isinstance(value, str) else value))


@dataclass(frozen=True, kw_only=True)
class SubgroupSettings(SettingsTable):
    """A [subgroup.NAME] table: a part of the population, its DIF, and its accommodations."""

    table = "subgroup"

    share: float | None = setting(
        number(gt=0, le=1), None, "Its share of the population. A file of examinees gives its own."
    )
    theta: Distribution | None = setting(
        distribution(*RANDOM), None, "Its true thetas: those of simulees.theta unless given."
    )
    dif: Distribution | None = setting(
        distribution("constant", *RANDOM),
        None,
        "What is added to an item's true location for this subgroup. Above 0, the item is harder.",
    )
    dif_items: str | None = setting(
        Kind(_share_or_filter, _SHARE_OR_FILTER, str),
        None,
        "The items that have DIF: all unless given.",
        When("dif is given", lambda s: s.dif is not None),
    )
    items: str | None = setting(FILTER, None, "The part of the bank that this subgroup can be given.")
    time_factor: float = setting(number(ge=0.1, le=10), 1, "What its time limit is multiplied by.")
    name: str = ""

    def __post_init__(self) -> None:
        if self.dif == Distribution("constant", (0.0,)):
            object.__setattr__(self, "dif", None)

    @property
    def dif_share(self) -> float | None:
        """The share of the items that have DIF, picked at random; None where a filter names them."""
        try:
            return float(self.dif_items or 1)
        except ValueError:
            return None

    @property
    def is_drawn(self) -> bool:
        """Whether the draw decides which items have DIF, or how much."""
        return self.dif is not None and (self.dif.is_random or self.dif_share not in (None, 1))

    def check(self) -> None:
        """Raises InputError if its thetas are no usable population."""
        if self.theta is not None:
            check_thetas("theta", self.theta)
        if self.dif is not None and self.dif.name == "constant" and abs(self.dif.arguments[0]) > 20:
            raise InputError(f"dif is {self.dif}; give it on the theta scale")
