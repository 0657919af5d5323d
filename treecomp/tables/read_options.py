"""How to read a file, where its own content does not say."""

from collections.abc import Sequence
from typing import Annotated, TypedDict

from treecomp.support.options import Option, split_names

_JUDGED = "  [default: judged from the rows]"


class ReadOptions(TypedDict, total=False):
    names: Annotated[
        Sequence[str] | None,
        Option("Column names, for a table that has none.", "A,B,…", from_text=split_names),
    ]
    header: Annotated[
        bool | None,
        Option(f"Whether the first row holds the names.{_JUDGED}", kind=bool, negatable=True),
    ]
    separator: Annotated[
        str | None, Option(f'What separates the cells, or "tab".{_JUDGED}', "CHAR")
    ]
    decimal: Annotated[
        str | None, Option(f"The decimal mark, . or ,{_JUDGED}", "MARK", choices=(".", ","))
    ]
    encoding: Annotated[
        str | None, Option("The file's encoding, such as cp1252 or gbk.  [default: UTF-8]", "NAME")
    ]
    sheet: Annotated[str | None, Option("The sheet of a workbook to read.", "NAME")]
