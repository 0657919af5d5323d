"""Refusals, and the phrases that they share."""

import difflib
import importlib
from collections.abc import Iterable, Mapping
from types import ModuleType


class TreecompError(ValueError):
    """Input that treecomp refuses. The message says what is wrong, where, and what to do."""


class UnseenWarning(UserWarning):
    """Scoring met categories that were not in the training rows."""


class ReadingWarning(UserWarning):
    """Scoring skipped rows of a file, or settled how to read it."""


def unseen_report(found: Mapping[str, str]) -> str:
    """What an `UnseenWarning` says, from what was found in each column."""
    lines = [f'  "{name}": {each}' for name, each in found.items()]
    return "\n".join(["Categories unseen in training took each split's fallback branch:", *lines])


def no_such(kind: str, name: object, known: Iterable[object]) -> TreecompError:
    """The refusal of a name that is not among the known ones, with the likeliest one meant."""
    names = [str(each) for each in known]
    by_folded = {each.casefold(): each for each in names}
    close = difflib.get_close_matches(str(name).casefold(), by_folded, n=1)
    if close:
        return TreecompError(f'no {kind} "{name}"; did you mean "{by_folded[close[0]]}"?')
    listed = ", ".join(f'"{each}"' for each in names[:12]) + (", …" if len(names) > 12 else "")
    return TreecompError(f'no {kind} "{name}"' + (f"; choose from {listed}" if names else ""))


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says which extra brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TreecompError(
            f'this needs {module}; in the treecomp checkout, run: pip install ".[{extra}]"'
        ) from error
