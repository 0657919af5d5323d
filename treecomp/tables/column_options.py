"""What a table's columns are for, and how their cells are read in training."""

from collections.abc import Iterable
from typing import Annotated, Any, TypedDict

from treecomp.support.dates import Order
from treecomp.support.options import Option

Names = Iterable[Any] | str
_TASKS = ("classify", "regress")
_USUAL_TASK = "[default: classify, unless the target looks like amounts]"


def _columns(text: str) -> Option:
    return Option(text, "COL", repeats=True)


class ColumnOptions(TypedDict, total=False):
    """`read_dataset` takes these, and the flags and the estimators' parameters follow them."""

    task: Annotated[str, Option(f"A class or a number.  {_USUAL_TASK}", choices=_TASKS)]
    categorical: Annotated[Names, _columns('Read a column as categories; repeat, or give "all".')]
    numeric: Annotated[Names, _columns("Read a column as numbers or dates; repeat for more.")]
    ignore: Annotated[Names, _columns("Leave a column out; repeat for more.")]
    exact: Annotated[
        bool, Option("Keep apart words that differ in letter case or spaces.", kind=bool)
    ]
    date_order: Annotated[
        Order,
        Option("Whether dates have the day, month or year first.", choices=("dmy", "mdy", "ymd")),
    ]
    weights: Annotated[Any, Option("The column that holds each row's weight.", "COL")]
    group: Annotated[Any, Option("Validate on whole groups of rows, which a column names.", "COL")]
    order_by: Annotated[Any, Option("Validate on later rows, by a column's order.", "COL")]
