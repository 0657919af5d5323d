"""What training makes of one column, and what the summary says about it."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from treecomp.features import Feature
from treecomp.tables.cells.containers import Array

Note = tuple[str, str]  # the words before a column's name, and after it
_NAMED_IN_A_NOTE = 8


@dataclass(frozen=True)
class Typed:
    feature: Feature
    values: Array  # numbers or codes
    notes: tuple[Note, ...] = ()


def worded(notes: Iterable[tuple[str, Note]]) -> list[str]:
    """A sentence for each note, which names all the columns that it is about."""
    names_of: dict[Note, list[str]] = {}
    for name, note in notes:
        names_of.setdefault(note, []).append(f'"{name}"')
    sentences = []
    for (before, after), names in names_of.items():
        if len(names) > 1:
            before, after = before.replace("Column", "Each of"), re.sub("^: it ", ": each ", after)
        sentences.append(before + listed(names, _NAMED_IN_A_NOTE) + after)
    return sentences


def listed(items: list[str], most: int) -> str:
    shown = items if len(items) <= most else [*items[:most], f"{len(items) - most:,} more"]
    return " and ".join(filter(None, (", ".join(shown[:-1]), shown[-1])))
