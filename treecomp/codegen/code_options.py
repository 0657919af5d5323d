"""The options that languages share. A language declares its own in a subclass."""

from dataclasses import dataclass, fields
from pathlib import Path
from typing import Annotated, Any

from treecomp.core.decimal_mark import with_decimal
from treecomp.core.threshold import with_threshold
from treecomp.support.errors import TreecompError
from treecomp.support.options import BY, THRESHOLD, By, Option
from treecomp.tree import Forest, Unknown

TEMPLATE = Option("Render this Jinja template instead, whatever the output's suffix.", kind=Path)


@dataclass(frozen=True)
class CodeOptions:
    proba: Annotated[bool, Option("Also give class probabilities.", kind=bool)] = False
    rule: Annotated[bool, Option("Also give the rule's number.", kind=bool)] = False
    unknown: Annotated[
        Unknown,
        Option(
            "Answer for an unseen category as for the commonest branch (default), or refuse it.",
            choices=("fallback", "error"),
        ),
    ] = "fallback"
    by: Annotated[By | None, BY] = None
    threshold: Annotated[float | None, THRESHOLD] = None
    decimal: Annotated[
        str | None,
        Option(
            "The decimal mark of the text that the code will read.  [default: as in training]",
            "MARK",
            choices=(".", ","),
        ),
    ] = None

    @classmethod
    def named_after(cls, stem: str) -> dict[str, Any]:
        """The defaults that follow from the file's name, which is empty for bare text."""
        return {}

    def changed(self) -> dict[str, Any]:
        """Those that differ from their defaults, which is what a file's header records."""
        pairs = ((field, getattr(self, field.name)) for field in fields(self))
        return {field.name: value for field, value in pairs if value != field.default}

    def applied_to(self, forest: Forest) -> Forest:
        """The model as these options change it."""
        forest = with_decimal(forest, self.decimal)
        return forest if self.threshold is None else with_threshold(forest, self.threshold)

    def check_against(self, forest: Forest) -> None:
        if self.proba and forest.classes is None:
            raise TreecompError(
                "this model predicts numbers, so it has no probabilities; drop --proba"
            )
        if self.rule and forest.combine:
            raise TreecompError(
                "a forest adds up its trees, so it has no rule numbers; drop --rule"
            )

    def wants_tables(self, are_best: bool) -> bool:
        return are_best


@dataclass(frozen=True)
class LayoutOptions(CodeOptions):
    """For a language that can lay a model out as tables."""

    layout: Annotated[
        str,
        Option(
            "nested ifs or tables. By default only the largest models become tables.",
            choices=("auto", "ifs", "table"),
        ),
    ] = "auto"

    def wants_tables(self, are_best: bool) -> bool:
        return are_best if self.layout == "auto" else self.layout == "table"
