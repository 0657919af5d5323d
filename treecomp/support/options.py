"""Options, each declared once: as a field of a dataclass or TypedDict, annotated with `Option`.

The checks of Python's keywords, the command's flags and the estimators' parameters follow from it.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Integral, Real
from typing import Any, Literal, get_type_hints

from treecomp.support.errors import TreecompError, no_such


@dataclass(frozen=True)
class Option:
    help: str
    metavar: str | None = None
    kind: type = str  # of the flag's value: str, int, float, Path, or bool for a switch
    choices: Sequence[str] = ()
    least: int = 0  # for an int
    repeats: bool = False  # the flag may be given several times
    negatable: bool = False  # the switch has a twin, --no-NAME
    alias: str | None = None  # another name for the flag
    from_text: Callable[[Any], Any] | None = None  # from the flag's value to the keyword's
    check: Callable[[Any], Any] | None = None  # gives the value to use; replaces the usual check

    def checked(self, name: str, value: Any) -> Any:
        if self.check:
            return self.check(value)
        if self.choices and not (isinstance(value, str) and value in self.choices):
            raise no_such(f"setting of {name}", value, self.choices)
        if self.kind is int:
            return whole_number(name, value, self.least)
        if self.kind is float and (isinstance(value, bool) or not isinstance(value, Real)):
            raise TreecompError(f"{name} must be a number, not {value!r}")
        if self.kind is bool and not (isinstance(value, Integral) or hasattr(value, "dtype")):
            raise TreecompError(f"{name} must be True or False, not {value!r}")
        return self.kind(value) if self.kind in (bool, float) else value


@cache
def declared(holder: type) -> dict[str, Option]:
    """The options of a class, by name."""
    hints = get_type_hints(holder, include_extras=True).items()
    notes = ((name, each) for name, hint in hints for each in getattr(hint, "__metadata__", ()))
    return {name: each for name, each in notes if isinstance(each, Option)}


def given(options: Mapping[str, Any]) -> dict[str, Any]:
    """Without those that are None, which always means "not given"."""
    return {name: value for name, value in options.items() if value is not None}


def checked(options: Mapping[str, Any], *holders: type) -> dict[str, Any]:
    """The given options, each checked. A keyword that none of the classes has is refused."""
    check_names(options, *holders)
    known = {name: each for holder in holders for name, each in declared(holder).items()}
    return {
        name: known[name].checked(name, value) if name in known else value
        for name, value in given(options).items()
    }


def take(options: dict[str, Any], holder: type) -> dict[str, Any]:
    """Removes the options that a class has, and gives those of them that are set."""
    return given({name: options.pop(name, None) for name in holder.__annotations__})


def check_names(options: Iterable[str], *holders: type) -> None:
    for name in options:
        if not any(name in holder.__annotations__ for holder in holders):
            known = [each for holder in holders for each in holder.__annotations__]
            raise no_such("option", name, known)


def whole_number(name: str, value: Any, least: int) -> int:
    if isinstance(value, bool) or not isinstance(value, int | Integral) or value < least:
        raise TreecompError(f"{name} must be a whole number from {least} up, not {value!r}")
    return int(value)


def split_names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


def refuses_unseen(unknown: Any) -> bool:
    """Reads the setting `unknown`."""
    if unknown not in (None, "fallback", "error"):
        raise no_such("setting of unknown", unknown, ("fallback", "error"))
    return bool(unknown == "error")


def share_from_text(text: str) -> float:
    try:
        return float(text[:-1] + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        raise TreecompError(f'give a share such as 0.05 or 5%, not "{text}"') from None


def _probability(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 <= float(value) <= 1:
        raise TreecompError(f"threshold must be a probability from 0 to 1, not {value!r}")
    return float(value)


# The options that several parts take.
THRESHOLD = Option(
    "Two classes: the second wins above this probability, such as 0.05 or 5%.",
    "P",
    from_text=share_from_text,
    check=_probability,
)
By = Literal["label", "probability"]
BY = Option(
    "What tells rules apart.  [default: the label, unless that never changes]",
    choices=("label", "probability"),
)
