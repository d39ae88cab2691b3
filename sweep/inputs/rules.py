"""Loads a user's selector or stopping rule from a Python file. It runs in the driver alone."""

import runpy
from pathlib import Path

from cct.errors import InputError, unknown


def load_rule(path: Path, name: str) -> object:
    if not path.is_file():
        raise InputError(f"there is no file {path}. A path in a study is relative to the study file")
    try:
        defined = runpy.run_path(str(path), run_name=path.stem)
    except Exception as error:
        raise InputError(f"running {path.name} raised {type(error).__name__}: {error}") from None
    if not callable(rule := defined.get(name)):
        raise unknown("function", name, (key for key, value in defined.items() if callable(value)))
    return rule
