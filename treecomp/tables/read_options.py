"""How to read a file, where its own content does not say."""

from collections.abc import Sequence
from typing import Annotated, Any, TypedDict

from treecomp.support.errors import TreecompError
from treecomp.support.options import Option, split_names

_JUDGED = "  [default: judged from the rows]"


def _names(names: Any) -> list[str]:
    return split_names(names) if isinstance(names, str) else list(names)


def _separator(given: Any) -> str:
    mark = "\t" if given in ("\\t", "tab") else given
    if not isinstance(mark, str) or len(mark.encode()) != 1 or mark in '"\r\n\0':
        raise TreecompError(f'the separator is one ASCII character or "tab", not {given!r}')
    return mark


class ReadOptions(TypedDict, total=False):
    names: Annotated[
        Sequence[str] | None,
        Option("Names for a table that has none.", "A,B,…", from_text=_names, check=_names),
    ]
    header: Annotated[
        bool | None,
        Option(f"Whether the first row holds the names.{_JUDGED}", kind=bool, negatable=True),
    ]
    separator: Annotated[
        str | None,
        Option(f'What separates the cells, or "tab".{_JUDGED}', "CHAR", check=_separator),
    ]
    decimal: Annotated[
        str | None, Option(f"The decimal mark, . or ,{_JUDGED}", "MARK", choices=(".", ","))
    ]
    encoding: Annotated[
        str | None, Option("The file's encoding, such as cp1252 or gbk.  [default: UTF-8]", "NAME")
    ]
    sheet: Annotated[str | None, Option("The sheet of a workbook to read.", "NAME")]
