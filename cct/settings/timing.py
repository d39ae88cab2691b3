"""The settings of [timing]: how long simulees take over each item."""

from dataclasses import dataclass

from cct.distributions import Distribution, number_text
from cct.errors import InputError
from cct.settings.declare import RANDOM, Kind, SettingsTable, When, distribution, number, setting

MAX_SECONDS = 86_400
MAX_SD = 1.5  # of log time; real ones are near 0.5
_TIMED = When("seconds is given", lambda s: s.seconds is not None)
_SD = number(ge=0, le=MAX_SD)
_SECONDS = distribution("constant", *RANDOM)


def _is_column(value: object) -> bool:
    """Whether it is text that could be neither a number nor a distribution."""
    if not isinstance(value, str) or not value.strip():
        return False
    family, bracket, _ = value.partition("(")
    is_call = bool(bracket) and family.strip().lower() in RANDOM
    return not is_call and any(letter.isalpha() for letter in value.lower().replace("e", "", 1))


def _seconds(value: object) -> Distribution | str:
    return str(value).strip() if _is_column(value) else _SECONDS.parse(value)


def _item_sd(value: object) -> float | str:
    if _is_column(value):
        return str(value).strip()
    return float(_SD.parse(Distribution.parse(value).arguments[0] if isinstance(value, str) else value))


@dataclass(frozen=True, kw_only=True)
class TimingSettings(SettingsTable):
    """The [timing] table: van der Linden's (2006) lognormal model of response times."""

    table = "timing"

    seconds: Distribution | str | None = setting(
        Kind(_seconds, f"{_SECONDS.description}; or a column of the bank", str),
        None,
        "Each item's median time in seconds, for a simulee of average speed.",
    )
    item_sd: float | str | None = setting(
        Kind(_item_sd, f"{_SD.description}; or a column of the bank", str),
        None,
        "The SD of one simulee's log time on one item. It is needed with seconds.",
        _TIMED,
    )
    speed_sd: float | None = setting(
        _SD, None, "The SD of simulees' speeds, in log time. It is needed with seconds.", _TIMED
    )
    speed_correlation: float = setting(
        number(ge=-0.9, le=0.9), 0, "The correlation of speed with theta in the population.", _TIMED
    )

    def check(self) -> None:
        """Raises InputError if the model is given only in part."""
        for name, usual in (("item_sd", 0.45), ("speed_sd", 0.25)):
            if self.seconds is not None and getattr(self, name) is None:
                raise InputError(f"timing.{name} is missing; give a number such as {number_text(usual)}")
