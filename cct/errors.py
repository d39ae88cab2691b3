"""The error that a user can mend."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message names the place and the mend."""


@contextmanager
def located(place: object) -> Iterator[None]:
    """Puts `place` in front of the message of any InputError raised inside, unless it is None."""
    try:
        yield
    except InputError as error:
        raise (error if place is None else type(error)(f"{place}: {error}")) from None


def unknown(kind: str, name: object, known: Iterable[object]) -> InputError:
    """Returns an error for a name that does not exist, with the nearest one and all that do."""
    names = [str(option) for option in known]
    nearest = get_close_matches(str(name).lower(), names, n=1)
    hint = f'; did you mean "{nearest[0]}"?' if nearest else "."
    return InputError(f'unknown {kind} "{name}"{hint} Choose from: {", ".join(names) or "(none)"}')
