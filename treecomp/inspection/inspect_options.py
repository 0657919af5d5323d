"""The options of each inspection. It imports little, since every command's help loads it."""

from collections.abc import Mapping
from typing import Annotated, Any, TypedDict

from treecomp.support.options import BY, By, Option, share_from_text
from treecomp.tables.read_options import ReadOptions

DEFAULT_LIMIT = 50
# A column's name or, from Python, the answers themselves.
_Target = Annotated[
    Any, Option("The data's column of true answers.  [default: the model's]", "COL")
]


class ExplainOptions(TypedDict, total=False):
    by: Annotated[By | None, BY]


class ShowOptions(TypedDict, total=False):
    depth: Annotated[int | None, Option("Show N levels of splits, and fold the rest.", "N", int)]
    by: Annotated[By | None, BY]
    color: bool  # whether to add a terminal's colour codes


class RuleOptions(ReadOptions, total=False):
    by: Annotated[By | None, BY]
    label: Annotated[
        str | float | None, Option("Only the rules that give this class.", "CLASS", alias="class")
    ]
    top: Annotated[int | None, Option("Only the N rules with the most rows.", "N", int, least=1)]
    target: _Target


class DiffOptions(ReadOptions, total=False):
    labels_only: Annotated[bool, Option("Ignore differences in probability.", kind=bool)]
    fail_over: Annotated[
        float | None,
        Option(
            "Exit with 1 only if more than this share of the rows flip, or shift by more than a "
            "given tolerance. Such as 0.01 or 1%.",
            "SHARE",
            from_text=share_from_text,
        ),
    ]
    limit: Annotated[
        int, Option(f"List N regions or rows; 0 for all.  [default: {DEFAULT_LIMIT}]", "N", int)
    ]
    tolerance: Annotated[
        float, Option("Probabilities, or a regression's answers, within X agree.", "X", float)
    ]


class PlotOptions(ReadOptions, total=False):
    by: Annotated[
        By | None,
        Option(
            "What the shading shows.  [default: the label, unless that never changes]",
            choices=BY.choices,
        ),
    ]
    target: _Target
    hold: Mapping[str, Any] | None  # values for other columns
