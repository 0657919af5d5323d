"""How to read a file, where its own content does not say."""

from collections.abc import Sequence
from typing import TypedDict


class ReadOptions(TypedDict, total=False):
    names: Sequence[str] | None  # for data that has none
    header: bool | None  # whether the first row holds the names
    separator: str | None
    decimal: str | None  # "." or ","
    encoding: str | None
    sheet: str | None
