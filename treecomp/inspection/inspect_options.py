"""The options of each inspection. It imports little, since every command's help loads it."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from treecomp.support.errors import TreecompError
from treecomp.support.options import Option
from treecomp.tables.read_options import ReadOptions

DEFAULT_LIMIT = 50
# A column's name or, from Python, the answers themselves.
_Target = Annotated[
    Any, Option("The data's column of true answers.  [default: the model's]", "COL")
]


def _share(text: str) -> float:
    try:
        return float(text[:-1] + "e-2") if text.endswith("%") else float(text)
    except ValueError:
        raise TreecompError(f'--fail-over is a share such as 0.01 or 1%, not "{text}"') from None


class ShowOptions(TypedDict, total=False):
    depth: Annotated[int | None, Option("Show N levels of splits, and fold the rest.", "N", int)]
    color: bool  # whether to add a terminal's colour codes


class RuleOptions(ReadOptions, total=False):
    label: Annotated[str | float | None, Option("Only the rules that give this class.", "CLASS")]
    top: Annotated[int | None, Option("Only the N rules with the most rows.", "N", int, least=1)]
    target: _Target


class DiffOptions(ReadOptions, total=False):
    fail_over: Annotated[
        float | None,
        Option(
            "Exit with 1 only if more than this share of the rows flip, such as 0.01 or 1%.",
            "SHARE",
            from_text=_share,
        ),
    ]
    limit: Annotated[
        int, Option(f"List N regions; 0 for all.  [default: {DEFAULT_LIMIT}]", "N", int)
    ]
    tolerance: Annotated[
        float, Option("For regression: answers within X are the same.", "X", float)
    ]


class PlotOptions(ReadOptions, total=False):
    target: _Target
    hold: Mapping[str, Any] | None  # values for other columns
