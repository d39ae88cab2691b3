"""Which factor goes where in the figures, and how each level looks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd

from cct.errors import InputError
from sweep.analysis.designs import ResultsByDesign
from sweep.analysis.effects import variation_explained

# Okabe & Ito's colour-blind-safe set without its yellow, and then Paul Tol's muted one.
COLORS = (
    "#0072B2",
    "#D55E00",
    "#009E73",
    "#E69F00",
    "#CC79A7",
    "#000000",
    "#56B4E9",
    "#882255",
    "#999933",
    "#332288",
)
# For more levels than those, colours are taken along this ramp from purple to green.
RAMP = ((68, 1, 84), (59, 82, 139), (33, 145, 140), (94, 201, 98), (189, 223, 38))
SHAPES = (
    "circle",
    "square",
    "diamond",
    "triangle-up",
    "triangle-down",
    "cross",
    "triangle-left",
    "triangle-right",
)
NEUTRAL = "#555555"
METHOD_FACTORS = ("selector", "stop", "exposure", "estimator", "curtail")
MAX_COLORS = 12
MAX_PANELS = 9


class Style(NamedTuple):
    """How one level is drawn."""

    color: str
    shape: str


PLAIN = Style(NEUTRAL, "circle")


@dataclass(frozen=True)
class FigureRoles:
    """Which factor goes along the x axis, into the colours and into the panels; None where none does."""

    x: str | None
    color: str | None
    panel: str | None
    styles: dict[str, Style]  # of the colour factor's levels

    @property
    def factors(self) -> list[str]:
        """The factors that have a role, in the order panel, colour, x."""
        return [name for name in (self.panel, self.color, self.x) if name]


def choose_roles(
    designs: ResultsByDesign, x: str | None, color: str | None, panel: str | None
) -> FigureRoles:
    """Gives the figures' roles to the factors that were asked for, and picks factors for the rest.

    A role that is None is picked here, and one that is "none" stays empty.
    """
    asked = {
        role: name for role, name in {"color": color, "x": x, "panel": panel}.items() if name is not None
    }
    roles = {role: None if name == "none" else designs.factor_named(name) for role, name in asked.items()}
    if len(taken := [name for name in roles.values() if name]) > len(set(taken)):
        raise InputError("--x, --color and --panel must name different factors")
    shares = variation_explained(designs, ["mean_length"]).set_index("effect")["mean_length"].fillna(0)
    levels = designs.all_factors

    def best_for(role: str, free: list[str]) -> str | None:
        """`free` comes with the factor that moves length most first."""
        if role == "x":
            return min(
                free,
                key=lambda name: (name != "cut", not is_numeric(levels[name]), -len(levels[name])),
                default=None,
            )
        if role == "panel":
            return next((name for name in free if len(levels[name]) <= MAX_PANELS), None)
        few = [name for name in free if len(levels[name]) <= len(COLORS) and name != "cut"]
        methods = [name for name in METHOD_FACTORS if name in few]
        return max(
            methods,
            key=lambda name: len(levels[name]),
            default=min(few, key=lambda name: is_numeric(levels[name]), default=None),
        )

    for role in ("color", "x", "panel"):
        if role not in roles:
            free = [name for name in designs.factors if name not in roles.values()]
            roles[role] = best_for(role, sorted(free, key=lambda name: -shares[name]))
    return FigureRoles(**roles, styles=styles(levels[roles["color"]]) if roles["color"] else {})


def styles(labels: Sequence[str]) -> dict[str, Style]:
    """Gives each level a style by its place in the study, so that it looks the same in every figure."""
    places = np.linspace(0, len(RAMP) - 1, len(labels))
    channels = (np.interp(places, range(len(RAMP)), channel) for channel in zip(*RAMP, strict=True))
    ramp = tuple("#" + bytes(map(round, color)).hex() for color in zip(*channels, strict=True))
    colors = COLORS if len(labels) <= len(COLORS) else ramp
    return {label: Style(colors[at], SHAPES[at % len(SHAPES)]) for at, label in enumerate(labels)}


def is_numeric(labels: Sequence[str]) -> bool:
    """Whether every label reads as a number, so that the levels can be placed on a numeric axis."""
    return bool(pd.to_numeric(pd.Series(labels), errors="coerce").notna().all())
