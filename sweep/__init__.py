"""Runs crossed factorial studies of computerized classification tests."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from cct.errors import InputError
    from sweep.analysis.choosing import Choice
    from sweep.analysis.comparing import Comparison
    from sweep.api import choose, compare, init, load, plan, prune, read_bank, report, run, status
    from sweep.bank_report import BankReport
    from sweep.overview import Plan, Status
    from sweep.results import Results
    from sweep.store.pruning import Unused

__all__ = [
    "BankReport",
    "Choice",
    "Comparison",
    "InputError",
    "Plan",
    "Results",
    "Status",
    "Unused",
    "choose",
    "compare",
    "init",
    "load",
    "plan",
    "prune",
    "read_bank",
    "report",
    "run",
    "status",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `sweep --help` and the workers do not import what they never need.
    if name in __all__:
        from sweep import api

        return getattr(api, name)
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")
