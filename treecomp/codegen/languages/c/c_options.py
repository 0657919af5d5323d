"""The options of generated C."""

import re
from dataclasses import dataclass
from typing import Annotated, Any

from treecomp.codegen.code_options import LayoutOptions
from treecomp.codegen.names import identifier
from treecomp.core.threshold import with_one_score
from treecomp.support.errors import TreecompError
from treecomp.support.options import Option
from treecomp.tree import Forest, Link


def _prefix(value: Any) -> str:
    if not isinstance(value, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", value):
        raise TreecompError(
            f'the prefix "{value}" cannot start a C name; '
            "use a letter, then letters, digits and underscores"
        )
    return value.rstrip("_")


@dataclass(frozen=True)
class COptions(LayoutOptions):
    prefix: Annotated[
        str, Option("the start of every symbol. Default: the file's name.", check=_prefix)
    ] = "model"
    float32: Annotated[bool, Option("float inputs, for small devices.", kind=bool)] = False
    integers: Annotated[
        str | None,
        Option(
            "whole-number inputs of this type, and no floating-point code.",
            choices=("int8", "int16", "int32"),
        ),
    ] = None

    def applied_to(self, forest: Forest) -> Forest:
        """On a small device one score for two classes halves the work."""
        forest = super().applied_to(forest)
        is_plain = forest.combine and forest.combine.links in ((), (Link("softmax"),))
        is_pair = self.integers and is_plain and len(forest.classes or ()) == 2
        return with_one_score(forest) if is_pair else forest

    def check_against(self, forest: Forest) -> None:
        super().check_against(forest)
        if self.float32 and self.integers:
            raise TreecompError("--float32 and --integers do not go together")
        for feature in (forest.features[index] for index in forest.used if self.float32):
            if feature.dates and feature.dates.counts == "seconds":
                raise TreecompError(
                    f'a float cannot hold the seconds of "{feature.name}"; '
                    "drop --float32, or use --integers int32"
                )

    @classmethod
    def named_after(cls, stem: str) -> dict[str, Any]:
        return {"prefix": identifier(stem, "model")}
