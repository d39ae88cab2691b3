"""Our results, in the forms that a paper's claims, tables and figures ask for."""

from functools import cached_property

import pandas as pd

from sweep.analysis.conditional import with_designs
from sweep.analysis.designs import ResultsByDesign
from sweep.metrics.keep import Keep
from sweep.metrics.summary import METRICS
from sweep.reporting.roles import Style, styles
from sweep.reporting.trajectories import first_paths

TAILS_FROM = 2.0  # Nydick pools the simulees beyond this
SETTLED_FROM = 50  # the position from which a trajectory's estimate is steady
TRAJECTORY_SETTINGS = ("selector", "bank_c", "simulees_theta")


class Evidence:
    def __init__(self, designs: ResultsByDesign, ours: pd.DataFrame, *, is_trajectories: bool) -> None:
        self.designs = designs
        self._is_trajectories = is_trajectories
        self._ours = ours.assign(**{name: designs.means(name)[ours["design"]] for name in METRICS})

    @property
    def styles(self) -> dict[str, Style]:
        """The selectors look as they do in the rest of the report."""
        own = self.designs.all_factors.get("selector", list(self._ours["selector"].unique()))
        return styles(own)

    def has(self, table: str) -> bool:
        """A paper's trajectories are a study of their own, and each study's report has its own part."""
        return (table == "trajectories") == self._is_trajectories

    def rows(self, table: str, where: str | None) -> pd.DataFrame:
        """For a figure: means over the draws, or the first simulee of the first draw."""
        if table == "conditional":
            frame = self._lengths_by_theta(["design"])
        elif table == "trajectories":
            frame = self._first_paths
        else:
            frame = self.summary
        return frame.query(where) if where else frame

    def by_draw(self, table: str, where: str | None) -> pd.DataFrame:
        """For a claim, with a column `draw`."""
        if table == "conditional":
            frame = self._lengths_by_theta(["design", "draw"])
        elif table == "trajectories":
            frame = self._late_items
        else:
            frame = self._summary_by_draw
        return frame.query(where) if where else frame

    @property
    def summary(self) -> pd.DataFrame:
        """One row per design of the paper's that we have, with its results averaged over the draws."""
        return self._ours

    @cached_property
    def _summary_by_draw(self) -> pd.DataFrame:
        designs, ours = self.designs, self._ours["design"]
        draws = (
            self._ours.assign(draw=draw, **{name: designs.by_draw(name)[ours, draw] for name in METRICS})
            for draw in range(designs.draws)
        )
        return pd.concat(draws).dropna(subset="mean_length")

    @cached_property
    def _bins(self) -> pd.DataFrame:
        """With the tails pooled."""
        columns = ["condition", "theta_low", "theta_high", "n", "mean_length"]
        bins = self.designs.results.arrow("conditional", columns=columns).to_pandas().query("n > 0")
        middle = (bins["theta_low"] + bins["theta_high"]) / 2
        theta = middle.clip(-TAILS_FROM - 0.1, TAILS_FROM + 0.1).round(6)
        return with_designs(self.designs, bins.assign(theta=theta, total=bins["mean_length"] * bins["n"]))

    def _lengths_by_theta(self, keys: list[str]) -> pd.DataFrame:
        sums = self._bins.groupby([*keys, "theta"])[["total", "n"]].sum()
        lengths: pd.DataFrame = (sums["total"] / sums["n"]).rename("mean_length").reset_index()
        return lengths.merge(self._ours[["design", "selector", "cut", "bank_size", "b", "c"]], on="design")

    @cached_property
    def _first_paths(self) -> pd.DataFrame:
        results, settings = self.designs.results, self._ours[["design", *TRAJECTORY_SETTINGS]]
        settings = settings.assign(condition=settings["design"].map(self.designs.condition_of))
        if results.keep < Keep.PATHS:
            return settings.iloc[:0]
        paths = first_paths(results, settings["condition"].tolist())
        return pd.concat(paths.values()).merge(settings, on="condition")

    @cached_property
    def _late_items(self) -> pd.DataFrame:
        """By design and draw: the mean estimate and item location over all simulees, once they are steady."""
        results, settings = self.designs.results, self._ours[["design", *TRAJECTORY_SETTINGS]]
        if results.keep < Keep.PATHS:
            return settings.assign(draw=0).iloc[:0]
        paths = results.arrow("paths", columns=["condition", "position", "item", "theta_hat"]).to_pandas()
        items = results.arrow("exposure", columns=["condition", "item", "b"]).to_pandas()
        late = paths[paths["position"] >= SETTLED_FROM].merge(items.rename(columns={"b": "location"}))
        means = late.groupby("condition", as_index=False)[["location", "theta_hat"]].mean()
        return with_designs(self.designs, means).merge(settings, on="design")
