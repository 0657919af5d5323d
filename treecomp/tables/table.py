"""The one shape that every file, frame, array and list is given before its cells are read."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any

from numpy.typing import NDArray

from treecomp.support.errors import TreecompError, no_such
from treecomp.tables.cells.respelling import folded

MAX_COLUMNS = 100_000
MAX_CLASSES = 10_000
MAX_CATEGORY_LENGTH = 1_000_000
MAX_ROW_BYTES = 32 << 20


def numbered_place(row: int, first: int = 0) -> str:
    return f"row {first + row + 1:,}"


@dataclass(frozen=True)
class Batch:
    """Some consecutive rows. A column is whatever holds its cells: Arrow, NumPy or a list."""

    n_rows: int
    column: Callable[[int], Any]  # by position in the table
    place: Callable[[int], str] = numbered_place  # where a row stands, for messages
    progress: float | None = None  # the share of the table that is read with this batch
    is_whole: bool = False  # whether the table has no other batch
    matrix: NDArray[Any] | None = None  # the same rows, if the table is a 2-D array
    # A column as it should be copied to an output, where that is not how it is read.
    as_typed: Callable[[int], Any] | None = None
    unlisted: str | None = None  # says so, if these rows have a column that the table's names lack


Pending = Callable[[], Batch]  # parses when called, so that any thread can do it


@dataclass(frozen=True, eq=False)
class Table:
    """An open table. Its rows can be read once."""

    names: Sequence[str]
    # Takes the positions of the columns that are wanted, and gives at least one batch.
    batches: Callable[[Sequence[int]], Iterable[Pending]]
    has_names: bool = True  # if not, `names` are made up, and columns are bound by position
    file: str | None = None  # its name; the cells of a file are tidied, those in memory are not
    is_text: bool = False  # whether the format leaves it to the reader to tell numbers from words
    decimal: str | None = None  # the decimal mark, if the user or the format states it
    is_array: bool = False
    separator: str | None = None  # of delimited text
    index_names: Sequence[str] = ()  # pandas' index, which can only be copied; after the columns
    stored_types: Sequence[Any] = ()  # Arrow's, by position, if the format declares them
    reopen: Callable[[], AbstractContextManager["Table"]] | None = None  # for an ordinary file
    # What was skipped or assumed, a sentence each. Complete once the table is closed.
    notes: list[str] = field(default_factory=list)
    # How many rows with every cell empty were skipped from some line on, and where the first is.
    skipped: dict[int, tuple[int, str]] = field(default_factory=dict)
    marks: dict[int, str] = field(default_factory=dict)  # the decimal marks shown, by position

    def __post_init__(self) -> None:
        check_width(len(self.names))

    @cached_property
    def _positions(self) -> dict[str, int]:
        return {name: position for position, name in enumerate(self.names)}

    @cached_property
    def _folded_positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position, name in enumerate(self.names if self.file else ()):
            positions.setdefault(folded(name), []).append(position)
        return positions

    @cached_property
    def _repeated(self) -> set[str]:
        return {name for at, name in enumerate(self.names) if self._positions[name] != at}

    def find(self, name: Any) -> int | None:
        """A column's position. A file's header may spell the name in another letter case."""
        position = self._positions.get(str(name))
        if position is None:
            if isinstance(name, Integral) and -len(self.names) <= int(name) < len(self.names):
                return int(name) % len(self.names)
            alike = self._folded_positions.get(folded(str(name)), [])
            if len({self.names[each] for each in alike}) != 1:
                return None
            position = alike[0]
        if self.names[position] in self._repeated:
            raise self.refusal(f'the column name "{name}" is repeated; give each its own name')
        return position

    def position(self, name: Any) -> int:
        position = self.find(name)
        if position is None:
            advice = "" if self.has_names else "; the table has no header, so give it names"
            raise self.refusal(f"{no_such('column', name, self.names)}{advice}")
        return position

    def refusal(self, fault: str, place: str | None = None) -> TreecompError:
        where = ", ".join(filter(None, (self.file, place)))
        return TreecompError(f"{where}: {fault}" if where else fault)


def check_width(n_columns: int) -> None:
    if n_columns > MAX_COLUMNS:
        raise TreecompError(f"the table has {n_columns:,} columns; the limit is {MAX_COLUMNS:,}")


def batch_rows(n_columns: int) -> int:
    """Enough rows to outweigh the cost of each column, and few enough to stay in the cache."""
    return max((1 << 20) // max(n_columns, 8), 2048)


def made_up_name(position: int) -> str:
    return f"x{position}"


def is_made_up(name: str) -> bool:
    return name[:1] == "x" and name[1:].isdecimal()


def given_names(names: Sequence[str], width: int) -> list[str]:
    """The user's names. As in the textbook, the labels' column at the end may go unnamed."""
    given = [str(name) for name in names]
    if len(given) == width - 1:
        given.append("label" if "class" in given else "class")
    if len(given) != width:
        raise TreecompError(f"names has {len(given)} entries, but the table has {width} columns")
    return given
