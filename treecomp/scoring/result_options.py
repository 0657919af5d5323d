"""What to add to scored rows, for `treecomp predict` and for Spark."""

from collections.abc import Sequence
from typing import Annotated, Literal, TypedDict

from treecomp.support.options import BY, By, Option


class ResultOptions(TypedDict, total=False):
    proba: Annotated[bool, Option("Add a column of probabilities for each class.", kind=bool)]
    rule: Annotated[bool, Option("Add the number of the rule that gave each answer.", kind=bool)]
    by: Annotated[By, BY]
    reasons: Annotated[
        int, Option("Add the N columns that pushed most towards each answer.", "N", int, least=1)
    ]
    unknown: Annotated[
        Literal["fallback", "error"],
        Option(
            "What to do with a category that training did not see.  [default: fallback]",
            choices=("fallback", "error"),
        ),
    ]


class ScoreFileOptions(ResultOptions, total=False):
    keep: Annotated[
        Sequence[str],
        Option('Copy a column as it was typed. Repeat it, or say "all".', "COL", repeats=True),
    ]
    verbatim: Annotated[
        bool,
        Option("Do not put ' before text that a spreadsheet would run as a formula.", kind=bool),
    ]
    threads: Annotated[int, Option("[default: every core]", "N", int, least=1)]
