"""Runs crossed factorial studies of computerized classification tests."""

# Python has loaded these already, so the lines up to the handler take no time. `signal` would take some.
import _signal  # type: ignore[import-not-found]
import os
import sys


def _is_the_command() -> bool:
    """Whether the program is `sweep` or `python -m sweep`, and not one that imports us as a library."""
    if sys.argv[:1] == ["-m"]:
        return sys.orig_argv[-len(sys.argv)] in ("sweep", "-msweep")
    return any(os.path.basename(program) in ("sweep", "sweep.exe") for program in sys.argv[:1])  # noqa: PTH119


if _is_the_command():
    # Until sweep.cli has loaded and takes over, Ctrl-C has nothing to clean up.
    _signal.signal(_signal.SIGINT, lambda *_: os._exit(130))

from typing import TYPE_CHECKING, Any  # noqa: E402

if TYPE_CHECKING:
    from cct.errors import InputError
    from sweep.analysis.bank_report import BankReport
    from sweep.analysis.choosing import Choice
    from sweep.analysis.comparing import Comparison
    from sweep.api import (
        choose,
        compare,
        export,
        init,
        load,
        plan,
        prune,
        read_bank,
        report,
        run,
        status,
        tune,
    )
    from sweep.execution.overview import Plan, Status
    from sweep.handoff.folder import Export
    from sweep.results import Results
    from sweep.store.pruning import Unused
    from sweep.tuning.answer import Tuning

__all__ = [
    "BankReport",
    "Choice",
    "Comparison",
    "Export",
    "InputError",
    "Plan",
    "Results",
    "Status",
    "Tuning",
    "Unused",
    "choose",
    "compare",
    "export",
    "init",
    "load",
    "plan",
    "prune",
    "read_bank",
    "report",
    "run",
    "status",
    "tune",
]


def __getattr__(name: str) -> Any:
    # On first use, so that `sweep --help` and the workers do not import what they never need.
    if name in __all__:
        from sweep import api

        return getattr(api, name)
    raise AttributeError(f"module 'sweep' has no attribute {name!r}")
